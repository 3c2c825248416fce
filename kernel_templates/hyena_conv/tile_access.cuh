// Tiles to and from tensors of any layout.
//
// Where a tensor's channels are closer together than its samples, a warp's own tile is too narrow to read. Each thread
// then loads for a lane of warp threadIdx.x % kTileWarps, so that neighbouring threads take neighbouring channels, and
// hands its quads over through shared memory.
//
// Constants: T.
#pragma once

#include "shapejit/hyena_conv/tile.cuh"

namespace shapejit {

// A lane's quads of each channel. The last kQuads are the tile's, and the others precede it.
template <int N>
using Quads = Quad[kTileChannels][N];

template <int N>
__device__ __forceinline__ constexpr int first_sample(int quad) {
  return (quad + kQuads - N) * kQuadsApart;
}

// Whose quads a thread loads.
struct Owner {
  Spot spot;
  int lane;
};

template <bool Across>
__device__ __forceinline__ Owner owner_in(const Extent& extent, u32 first_tile) {
  return {Spot(extent, first_tile + (Across ? threadIdx.x % kTileWarps : threadIdx.x / 32)),
          static_cast<int>(Across ? threadIdx.x / kTileWarps : threadIdx.x % 32)};
}

// Of the samples before the tile, those that are within `reach` and within its chunk. The others are zeros.
// A block's channels fill half of the L2's lines, and `WholeLines` fetches the other half for the next block.
template <int Access, bool WholeLines = false, int N>
__device__ __forceinline__ void load_quads(Quads<N>& quads, Rows rows, const Owner& owner, int reach = 0) {
  const Spot& spot = owner.spot;
  const int own = 4 * owner.lane;
  const int begin = (spot.start == 0 ? 0 : -((reach + 3) & ~3)) - own;
  const auto end = [&](int c) { return c < spot.channels ? spot.samples - own : -(1 << 30); };
  if constexpr (Access == kChannelPacks) {
    rows.channel_stride = 1;
    const T* next =
        address_in<T>(rows, spot.batch, spot.channel, spot.time + own) + first_sample<N>(0) * rows.time_stride;
    Quads<N> turned;
#pragma unroll
    for (int i = 0; i < 4 * N; ++i) {
      const int sample = first_sample<N>(i / 4) + i % 4;
      turned[i % 4][i / 4] = {};
      if (sample < end(0) && (sample >= 0 || sample >= begin)) {
        if constexpr (WholeLines && sizeof(Quad) == 8) {
          turned[i % 4][i / 4] = bit_cast<Quad>(load_with_line(next));
        } else {
          turned[i % 4][i / 4] = *reinterpret_cast<const Quad*>(next);
        }
      }
      next += (i % 4 < 3 ? 1 : kQuadsApart - 3) * rows.time_stride;
    }
#pragma unroll
    for (int i = 0; i < 4 * N; ++i) quads[i % 4][i / 4] = across(turned, i / 4, i % 4);
  } else {
    rows.time_stride = step_of<Access>(rows.time_stride);
#pragma unroll
    for (int c = 0; c < kTileChannels; ++c) {
      auto line = samples_of<T, Access == kTimePacks>(rows, spot.batch, spot.channel + c, spot.time + own, end(c));
#pragma unroll
      for (int q = N - kQuads; q < N; ++q) quads[c][q] = line.template load<4>(first_sample<N>(q));
      line.begin = begin;
#pragma unroll
      for (int q = 0; q < N - kQuads; ++q) quads[c][q] = line.template load<4>(first_sample<N>(q));
    }
  }
}

// Whether the aligned quads around all that the tile needs lie within its rows.
__device__ __forceinline__ bool is_inside(const Spot& spot, int reach) {
  return spot.channels >= kTileChannels && static_cast<int>(spot.start) >= reach + 8 &&
         spot.samples >= kTileSamples + 4;
}

// For such a tile of contiguous 16-bit rows that start anywhere. A lane loads the aligned quads in which its own begin,
// and gets their ends from the next lane.
template <int N>
class ShiftedQuads {
 public:
  __device__ __forceinline__ ShiftedQuads(Rows rows, const Spot& spot, int reach = 0) {
    const int own = threadIdx.x % 32 * 4;
    rows.time_stride = 1;
    T* const corner = address_in<T>(rows, spot.batch, spot.channel, spot.time);
    shift_ = static_cast<u32>(reinterpret_cast<u64>(corner) / sizeof(T));
    step_ = static_cast<u32>(rows.channel_stride);
    const auto row = [&](int c) { return corner + c * rows.channel_stride - shift(c); };
#pragma unroll
    for (int c = 0; c < kTileChannels; ++c) {
      const Line<T, true> line{row(c) + own, 1, kTileSamples, -((reach + 3) & ~3) - own};
#pragma unroll
      for (int q = 0; q < N; ++q) {
        aligned_[c][q] = q >= N - kQuads ? *reinterpret_cast<const Quad*>(line.at(first_sample<N>(q)))
                                         : line.template load<4>(first_sample<N>(q));
      }
    }
    after_ = *reinterpret_cast<const Quad*>(row(threadIdx.x % kTileChannels) + kTileSamples);
  }

  __device__ __forceinline__ void into(Quads<N>& quads) const {
    const u32 lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < kTileChannels * N; ++i) {
      const int c = i / N, q = i % N;
      const Quad own = aligned_[c][q], next = q + 1 < N ? aligned_[c][(q + 1) % N] : of_lane(after_, c);
      // A choice between whole quads would put them in local memory.
      const Quad rest =
          of_lane({lane == 0 ? next.word[0] : own.word[0], lane == 0 ? next.word[1] : own.word[1]}, (lane + 1) % 32);
      const u32 words[4]{own.word[0], own.word[1], rest.word[0], rest.word[1]};
      const auto word = [&](int w) { return shift(c) >= 2 ? words[w + 1] : words[w]; };
#pragma unroll
      for (int w = 0; w < 2; ++w)
        quads[c][q].word[w] = __byte_perm(word(w), word(w + 1), shift(c) % 2 != 0 ? 0x5432 : 0x3210);
    }
  }

 private:
  static __device__ __forceinline__ Quad of_lane(const Quad& quad, u32 lane) {
    return {__shfl_sync(~0U, quad.word[0], lane), __shfl_sync(~0U, quad.word[1], lane)};
  }

  // How many samples past an aligned quad channel c starts.
  __device__ __forceinline__ u32 shift(int c) const { return (shift_ + c * step_) % 4; }

  Quads<N> aligned_;
  Quad after_;  // the tile, in channel threadIdx.x % kTileChannels
  u32 shift_, step_;
};

template <int N>
__device__ __forceinline__ void multiply(Quads<N>& quads, const Quads<N>& factors) {
#pragma unroll
  for (int i = 0; i < kTileChannels * N; ++i) quads[i / N][i % N] = quads[i / N][i % N] * factors[i / N][i % N];
}

template <bool Out, int N>
__device__ __forceinline__ void move_quads(Quads<N>& quads, Quad*& place) {
#pragma unroll
  for (int i = 0; i < kTileChannels * N; ++i, place += 32)
    (Out ? *place : quads[i / N][i % N]) = Out ? quads[i / N][i % N] : *place;
}

// Gives each lane what was loaded for it. The whole block calls this, and must pass a barrier before it uses the
// dynamic shared memory again.
template <int... N>
__device__ __forceinline__ void hand_over(Quads<N>&... all) {
  constexpr int kPitch = hand_over_pitch((N + ...), sizeof(T));
  Quad* place = dynamic_shared<Quad>() + threadIdx.x % kTileWarps * kPitch + threadIdx.x / kTileWarps;
  (move_quads<true>(all, place), ...);
  __syncthreads();
  place = dynamic_shared<Quad>() + threadIdx.x / 32 * kPitch + threadIdx.x % 32;
  (move_quads<false>(all, place), ...);
}

// Stores each warp's own tile of those from `first_tile` on. The whole block calls this, as for store_transposed.
template <int Access>
__device__ __forceinline__ void store_tiles(Rows out, const Tile& own, const Extent& extent, u32 first_tile) {
  if constexpr (Access == kChannelPacks || Access == kByStrides) {
    const Spot source = owner_in<true>(extent, first_tile).spot;
    const int lane = threadIdx.x / kTileWarps;
    T* const first = address_in<T>(out, source.batch, source.channel, source.time + 4 * lane);
    store_transposed<kTileWarps>(own, [&](int q, int i) {
      const int sample = q * kQuadsApart + i;
      return Line<T, Access == kChannelPacks>{first + sample * out.time_stride, out.channel_stride,
                                              4 * lane + sample < source.samples ? source.channels : 0};
    });
  } else {
    out.time_stride = step_of<Access>(out.time_stride);
    own.store<Access == kTimePacks>(out, owner_in<false>(extent, first_tile).spot);
  }
}

}  // namespace shapejit
