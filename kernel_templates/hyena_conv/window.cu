// The whole operator for a filter that looks back at most kHalo samples: both gates, the convolution, the bias and the
// transposition.
//
// A warp gets x2 * v for its tile and the halo before it, then takes one channel at a time through a row of shared
// memory. Before a chunk's first sample it finds zeros, or with kHistory what the chunk before left. Bound by memory
// bandwidth; the halo comes from the L2.
//
// Constants: T, H, kHalo, kExact, kTensorCores, kHistory; kX1Access, kX2Access, kVAccess, kOutAccess; and kAcross, if
// the block loads its tiles together.
#include "shapejit/common/order.cuh"
#include "shapejit/hyena_conv/direct.cuh"
#include "shapejit/hyena_conv/tile_access.cuh"
#include "shapejit/hyena_conv/toeplitz.cuh"

using namespace shapejit;

using Filter = Choose<kTensorCores, ToeplitzFilter<T>, DirectFilter>::type;

static_assert(kHalo <= kTileSamples, "only a chunk's first tile looks back past its start");
constexpr int kSignalQuads = signal_quads(kHalo);
constexpr int kHaloQuads = kSignalQuads - kQuads;
constexpr bool kPacks = kX1Access >= kTimePacks && kX2Access >= kTimePacks && kVAccess >= kTimePacks;
constexpr bool kShifted = sizeof(T) == 2 && !kPacks && !kAcross && kX2Access != kByStrides;
// A spill would hold up the loads after it, which costs more than a third block gains.
constexpr int kResidentBlocks = kHalo <= 16 && sizeof(T) == 2 && kPacks ? 3 : 2;

using Sums = float[kQuads][4];

struct Inputs {
  const Rows &x1, &x2, &v;
  const Extent& extent;
  const Filters& filters;
  const History& history;

  __device__ __forceinline__ int reach() const { return reach_of(filters); }

  __device__ __forceinline__ float bias(u32 channel) const {
    return bias_of(filters, channel) + (kHistory ? *history.poison : 0);
  }

  // Of channel c of a chunk's first tile, numbered from this lane's first sample.
  __device__ __forceinline__ Line<Wide<T>, false> earlier(const Spot& spot, int c) const {
    const int own = threadIdx.x % 32 * 4;
    return {end_of<T>(history, extent, reach(), spot.chunk, spot.batch, spot.channel + c) + own, 1, -own,
            c < spot.channels ? -reach() - own : 0};
  }
};

struct WarpShared {
  Quad row[(kHalo + kTileSamples) / 4];
  Filter::Shared filter;
};

// Adds one channel's convolution to `sums`. The warp has passed a barrier since it last did.
__device__ __forceinline__ void convolve(Sums& sums, const Quad (&signal)[kSignalQuads], const Filter& filter,
                                         WarpShared& shared) {
  Quad* own = shared.row + kHalo / 4 + threadIdx.x % 32;
#pragma unroll
  for (int q = 0; q < kSignalQuads; ++q) {
    if (first_sample<kSignalQuads>(q) + static_cast<int>(threadIdx.x % 32 * 4) >= -kHalo)
      own[first_sample<kSignalQuads>(q) / 4] = signal[q];
  }
  __syncwarp();
  filter.apply(sums, own);
}

// Multiplies the gates in `tile` by the convolution. Each lane has the filter and the bias of channel lane % 4, and
// `filter` is the first channel's.
__device__ __forceinline__ void convolve_tile(Tile& tile, const Quads<kSignalQuads>& signals, const Filters& filters,
                                              u32 own_filter, float own_bias, Filter& filter, WarpShared& shared) {
  u32 loaded = 0;
#pragma unroll
  for (int c = 0; c < kTileChannels; ++c) {
    const u32 wanted = __shfl_sync(~0U, own_filter, c);
    const float bias = __shfl_sync(~0U, own_bias, c);
    __syncwarp();
    if (c > 0 && wanted != loaded) filter.load(filters, wanted);
    loaded = wanted;
    Sums sums;
#pragma unroll
    for (int i = 0; i < 4 * kQuads; ++i) sums[i / 4][i % 4] = bias * signals[c][kHaloQuads + i / 4][i % 4];
    convolve(sums, signals[c], filter, shared);
#pragma unroll
    for (int i = 0; i < 4 * kQuads; ++i) sums[i / 4][i % 4] *= tile.quads[c][i / 4][i % 4];
#pragma unroll
    for (int q = 0; q < kQuads; ++q) tile.quads[c][q] = pack_of<T>(sums[q]);
  }
}

// For the whole warp.
__device__ __forceinline__ bool may_have_overflowed(const Quads<kSignalQuads>& signals) {
  if (!same_type<T, f16>) return false;
  u32 carries = 0;
#pragma unroll
  for (int i = 0; i < kTileChannels * kSignalQuads; ++i)
    carries |= exponent_carries(signals[i / kSignalQuads][i % kSignalQuads]);
  return __any_sync(~0U, has_carries(carries));
}

// The whole tile from the start, for products beyond the range of f16.
__device__ __forceinline__ void convolve_in_two(Tile& tile, const Inputs& in, const Spot& spot, WarpShared& shared) {
#pragma unroll 1
  for (int c = 0; c < least(spot.channels, kTileChannels); ++c) {
    auto x2 = spot.line<false>(in.x2, c), v = spot.line<false>(in.v, c);
    x2.begin = v.begin = (spot.start == 0 ? 0 : -in.reach()) - static_cast<int>(threadIdx.x % 32 * 4);
    Filter filter(shared.filter);
    __syncwarp();
    filter.load(in.filters, filter_of(in.filters, spot.channel + c));
    const float bias = in.bias(spot.channel + c);
    Sums sums{};
#pragma unroll 1
    for (int beyond = 1; beyond >= 0; --beyond) {
      Quad signal[kSignalQuads];
#pragma unroll
      for (int q = 0; q < kSignalQuads; ++q) {
        float parts[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int sample = first_sample<kSignalQuads>(q) + i;
          const float product = kHistory && q < kHaloQuads && spot.start == 0 ? in.earlier(spot, c).value(sample)
                                                                              : x2.value(sample) * v.value(sample);
          parts[i] = part_of(product, beyond == 1);
        }
        signal[q] = pack_of<T>(parts);
      }
#pragma unroll
      for (int i = 0; i < 4 * kQuads; ++i)
        sums[i / 4][i % 4] = sums[i / 4][i % 4] * kExcess + bias * signal[kHaloQuads + i / 4][i % 4];
      __syncwarp();
      convolve(sums, signal, filter, shared);
    }
#pragma unroll
    for (int i = 0; i < 4 * kQuads; ++i)
      sums[i / 4][i % 4] *= spot.line<false>(in.x1, c).value(i / 4 * kQuadsApart + i % 4);
    // A conditional store would become an index, which puts the tile in local memory.
    Tile::for_each([&](int channel, int q) {
      Quad& quad = tile.quads[channel][q];
#pragma unroll
      for (int w = 0; w < Quad::kWords; ++w)
        quad.word[w] = __byte_perm(quad.word[w], pack_of<T>(sums[q]).word[w], channel == c ? 0x7654 : 0x3210);
    });
  }
}

__global__ void __launch_bounds__(32 * kTileWarps, kResidentBlocks)
    window(const Rows out, const Rows x1, const Rows x2, const Rows v, const Extent extent, const Filters filters,
           const History history) {
  __shared__ WarpShared all_shared[kTileWarps];
  WarpShared& shared = all_shared[threadIdx.x / 32];
  const Inputs in{x1, x2, v, extent, filters, history};

  const u32 first = blockIdx.x * kTileWarps;
  const Spot spot(extent, first + threadIdx.x / 32);
  const Owner owner = owner_in<kAcross>(extent, first);
  wait_for_predecessor();
  admit_successor();

  Quads<kSignalQuads> signals, factors;
  Tile tile;
  if (kShifted && is_inside(spot, in.reach())) {
    const ShiftedQuads<kSignalQuads> of_x2(x2, spot, in.reach()), of_v(v, spot, in.reach());
    const ShiftedQuads<kQuads> of_x1(x1, spot);
    of_x2.into(signals);
    of_v.into(factors);
    of_x1.into(tile.quads);
  } else {
    load_quads<kX2Access>(signals, x2, owner, in.reach());
    load_quads<kVAccess>(factors, v, owner, in.reach());
    load_quads<kX1Access>(tile.quads, x1, owner);
  }
  // Loading the filter meanwhile would take too many registers.
  if constexpr (kAcross) {
    multiply(signals, factors);
    hand_over(signals, tile.quads);
  }
  Filter filter(shared.filter);
  filter.load(filters, filter_of(filters, spot.channel));
  // A lane for each channel. Those past the last channel repeat it.
  const u32 channel = least(spot.channel + threadIdx.x % kTileChannels, extent.channels - 1);
  const u32 own_filter = filter_of(filters, channel);
  const float own_bias = in.bias(channel);
  if constexpr (!kAcross) multiply(signals, factors);
  if (kHistory && spot.start == 0) {
#pragma unroll
    for (int i = 0; i < kTileChannels * kHaloQuads; ++i) {
      const int c = i / kHaloQuads, q = i % kHaloQuads;
      const auto earlier = in.earlier(spot, c).load<4>(first_sample<kSignalQuads>(q));
      signals[c][q] = pack_of<T>({earlier[0], earlier[1], earlier[2], earlier[3]});
    }
  }

  if (!may_have_overflowed(signals)) {
    convolve_tile(tile, signals, filters, own_filter, own_bias, filter, shared);
  } else if constexpr (same_type<T, f16>) {
    // The shuffle hides that this is the same spot, whose addresses would otherwise be kept in registers.
    convolve_in_two(tile, in, Spot(extent, __shfl_sync(~0U, first + threadIdx.x / 32, 0)), shared);
  }
  if (kAcross) __syncthreads();
  store_tiles<kOutAccess>(out, tile, extent, first);
}
