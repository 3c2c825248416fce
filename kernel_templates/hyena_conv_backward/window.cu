// The whole backward pass for a filter of at most kTaps, but for adding up the parameters' partial sums.
//
// A block loads kSpan samples of its channels, with x2 and v from kTaps before and x1 and grad_out to kTaps after. Each
// warp then takes one channel, and keeps the sums for its taps in registers until the segment ends. Bound by the
// bandwidth of memory and of shared memory alike.
//
// Constants: T, kTaps, kSpan; kTerms: 2 if a tap is the sum of two of T; kAligned: whether pairs of the
// gradients' samples are aligned packs.
#include "shapejit/common/order.cuh"
#include "shapejit/common/reduce.cuh"
#include "shapejit/hyena_conv_backward/correlate.cuh"
#include "shapejit/hyena_conv_backward/panel.cuh"

using namespace shapejit;
using namespace shapejit::backward;

using Method = Choose<sizeof(T) == 2, OnTensorCores<T>, ByFmas>::type;
using Tap = Method::Tap;
using Input = Panel<kWindowChannels, kSpan + kTaps + kWindowMargin>;

enum Inputs { kX2, kV, kX1, kGradOut };
enum Direction { kAhead, kBehind };

constexpr int kZerosBefore = 8;

struct alignas(16) TapTable {
  Tap taps[2][kTerms][kTaps + kTapMargin];  // by Direction
};

struct Shared {
  Input inputs[4];
  TapTable tables[kWindowChannels];
};

class Filter {
 public:
  __device__ __forceinline__ Filter(TapTable& table, const Parameters& parameters, u32 channel, float poison)
      : table_(table) {
    const u32 filter = channel / parameters.group_dim;
    bias_ = value_in(parameters.bias, index_in(parameters.bias, filter, channel % parameters.group_dim)) + poison;
    const auto tap = [&](u32 lag) {
      return lag < parameters.length ? value_in(parameters.taps, index_in(parameters.taps, filter, lag)) : 0;
    };
    const int lane = threadIdx.x % 32;
    float scale = 1;
    if constexpr (kTerms == 2 && same_type<T, f16>) {
      // The largest tap is brought to between 2^13 and 2^14, so that the second terms are normal numbers.
      u32 largest = 14 << 23;
#pragma unroll 1
      for (int lag = lane; lag < kTaps; lag += 32) largest = larger(largest, bit_cast<u32>(fabsf(tap(lag))));
      unscale_ = bit_cast<float>(((largest_across_warp(largest) >> 23) - 13) << 23);
      scale = 1 / unscale_;
    }
    // Both tables span the same lags, so that each tap is loaded once.
#pragma unroll
    for (int first = 0; first < kTaps + 2 * kTapMargin; first += 32) {
      const int lag = first + lane - kTapMargin;
      float rest = tap(lag) * scale;
#pragma unroll
      for (int term = 0; term < kTerms; ++term) {
        const Tap rounded(rest);
        rest -= float(rounded);
        const u32 ahead = kZerosBefore + lag, behind = kZerosBefore + kTaps - lag;
        if (ahead < kTaps + kTapMargin) table.taps[kAhead][term][ahead] = rounded;
        if (behind < kTaps + kTapMargin) table.taps[kBehind][term][behind] = rounded;
      }
    }
  }

  // `row` starts kTaps early for kBehind.
  __device__ __forceinline__ Outputs<kSpan> apply(const T* row, Direction direction) const {
    Outputs<kSpan> sums;
#pragma unroll 1
    for (int term = 0; term < kTerms; ++term) Method::filter(sums, row, table_.taps[direction][term] + kZerosBefore);
    const Pair* own = reinterpret_cast<const Pair*>(row + (direction == kBehind ? kTaps : 0)) + threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 2 * sums.kPairs; ++i)
      sums(i / 2, i % 2) = fmaf(bias_, own[i / 2 * 32][i % 2], sums(i / 2, i % 2) * unscale_);
    return sums;
  }

 private:
  const TapTable& table_;
  float bias_, unscale_ = 1;
};

// One warp's channel, in one chunk of one batch row.
struct Strand {
  const Extent& extent;
  u32 batch, chunk, channel;

  // Writes `sums` times `factors` from sample `start` on.
  __device__ __forceinline__ void store(const Rows& rows, int start, Outputs<kSpan>& sums, const T* factors) const {
    if (rows.data == nullptr) return;
    const int own = start + threadIdx.x % 32 * 2;
    const auto line =
        samples_of<T, kAligned>(rows, batch, channel, chunk * extent.chunk_length + own, extent.chunk_length - own);
#pragma unroll
    for (int q = 0; q < sums.kPairs; ++q) {
      const Pair factor = reinterpret_cast<const Pair*>(factors)[32 * q + threadIdx.x % 32];
      line.store(64 * q, pack_of<T>({sums(q, 0) * factor[0], sums(q, 1) * factor[1]}));
    }
  }

  // Copies the first `count` samples of a halo.
  __device__ __forceinline__ void recall(T* place, const void* halo, int reach, int count) const {
    const T* own =
        static_cast<const T*>(halo) + ((u64{chunk} * extent.batch + batch) * extent.channels + channel) * reach;
#pragma unroll 1
    for (int i = threadIdx.x % 32; i < count; i += 32) place[i] = own[i];
    __syncwarp();
  }
};

__device__ __forceinline__ void multiply_in_place(T* row, const T* factors) {
  __syncwarp();
#pragma unroll
  for (int first = 0; first < Input::kChunks; first += 32) {
    const int i = first + threadIdx.x % 32;
    Packed* own = reinterpret_cast<Packed*>(row) + i;
    if (i < Input::kChunks) *own = *own * reinterpret_cast<const Packed*>(factors)[i];
  }
  __syncwarp();
}

__device__ __forceinline__ void load_span(Shared& shared, const Window& work, const Strand& strand, int start,
                                          int reach) {
  const u32 first = strand.channel / kWindowChannels * kWindowChannels;
  const int left = work.extent.chunk_length - start, halo = (reach + 7) & ~7;
#pragma unroll 1
  for (int i = 0; i < 4; ++i) {
    const int early = i <= kV ? kTaps : 0;
    shared.inputs[i].load(
        work.inputs[i], {strand.batch, first, static_cast<int>(work.extent.channels - first),
                         static_cast<int>(strand.chunk * work.extent.chunk_length) + start - early,
                         early - least(least(early, halo), start), early + least(left, kSpan + (i <= kV ? 0 : halo))});
  }
  await_panels();
}

__device__ __forceinline__ void take_span(Shared& shared, const Window& work, const Halos& halos, const Strand& strand,
                                          const Filter& filter, int start, int reach, LagSums& lags) {
  const auto row = [&](int input) { return shared.inputs[input].row<T>(threadIdx.x / 32); };
  const bool grouped = halos.poison != nullptr, sums = work.sums != nullptr;
  T *const w = row(kX1), *const u = row(kX2) + kTaps;
  if (work.needs.du || sums) {
    multiply_in_place(w, row(kGradOut));
    const int left = work.extent.chunk_length - start;
    if (grouped && left < kSpan + reach)
      strand.recall(w + left, halos.after, reach, least(reach, kSpan + reach - left));
  }
  if (work.needs.du) {
    auto du = filter.apply(w, kAhead);
    strand.store(work.gradients.x2, start, du, row(kV) + kTaps);
    strand.store(work.gradients.v, start, du, row(kX2) + kTaps);
  }
  if (work.needs.y || sums) multiply_in_place(row(kX2), row(kV));
  if (work.needs.y) {
    if (grouped && start < reach)
      strand.recall(u - reach, static_cast<const T*>(halos.before) + start, reach, reach - start);
    auto y = filter.apply(row(kX2), kBehind);
    strand.store(work.gradients.x1, start, y, row(kGradOut));
  }
  if (!sums) return;
  __syncwarp();
  if (threadIdx.x % 32 < kZerosBefore) u[static_cast<int>(threadIdx.x % 32) - kZerosBefore] = T{};
  __syncwarp();
  Method::add_lags(lags, w, u);
}

__global__ void __launch_bounds__(kPanelThreads, 2)
    window(const __grid_constant__ Window work, const Parameters parameters, const Halos halos) {
  Shared& shared = *dynamic_shared<Shared>();
  const Extent& extent = work.extent;
  const u32 across = ceil_div<u32>(extent.channels, kWindowChannels);
  const u32 lag_count = larger(parameters.length, 1U);
  wait_for_predecessor();
  admit_successor();
  const float poison = halos.poison == nullptr ? 0 : *halos.poison;

#pragma unroll 1
  for (u32 job = blockIdx.x; job < work.jobs; job += gridDim.x) {
    const u32 piece = job / across, row = piece / work.segments;
    const Strand strand{extent, row >> (extent.chunks - 1), row & (extent.chunks - 1),
                        job % across * kWindowChannels + threadIdx.x / 32};
    const bool exists = strand.channel < extent.channels;
    const int begin = piece % work.segments * work.segment_length;
    const int end = least(begin + work.segment_length, extent.chunk_length);
    const Filter filter(shared.tables[threadIdx.x / 32], parameters, least(strand.channel, extent.channels - 1),
                        poison);
    LagSums lags;
#pragma unroll 1
    for (int start = begin; start < end; start += kSpan) {
      load_span(shared, work, strand, start, lag_count - 1);
      if (exists) take_span(shared, work, halos, strand, filter, start, lag_count - 1, lags);
      __syncthreads();
    }
    if (!exists || work.sums == nullptr) continue;
    Method::finish_lags(lags);
    float* own = work.sums + (u64{strand.channel} * extent.batch * extent.chunks * work.segments + piece) * lag_count;
#pragma unroll
    for (int i = 0; i < 2 * lags.kPairs; ++i) {
      const u32 lag = i / 2 * 64 + threadIdx.x % 32 * 2 + i % 2;
      if (lag < lag_count) own[lag] = lags(i / 2, i % 2) + poison;
    }
  }
}
