// Correlations by one warp, of rows in shared memory: output i is the sum over j of row[i + j] * weights[j].
//
// Constants: T; kTaps, the most of a filter; kSpan, the samples that a warp takes at once.
#pragma once

#include "shapejit/common/mma.cuh"
#include "shapejit/hyena_conv_backward/parameters.cuh"

namespace shapejit::backward {

using Pair = Pack<T, 2>;

// A lane has outputs 64 q + 2 lane and the next, for every q.
template <int Count>
struct Outputs {
  static constexpr int kPairs = Count / 64;

  float blocks[Count / 128][4] = {};

  __device__ __forceinline__ float& operator()(int q, int i) { return blocks[q / 2][q % 2 * 2 + i]; }
};

using LagSums = Outputs<larger(kTaps, 128)>;

// Weights need 8 zeros before them, and zeros after them up to a multiple of 16 that is at least 7 further.
template <class Half>
struct OnTensorCores {
  using Tap = Half;

  static __device__ __forceinline__ void filter(Outputs<kSpan>& sums, const T* row, const Tap* taps) {
    correlate<kSpan, kTaps + 1>(sums, row, taps);
  }

  static __device__ __forceinline__ void add_lags(LagSums& sums, const T* row, const T* weights) {
    correlate<kTaps, kSpan>(sums, row, weights);
  }

  static __device__ __forceinline__ void finish_lags(LagSums& /*sums*/) {}

 private:
  // Entry (m, n) of a product is output 8 m + n. The left matrix holds the row, moved on by 8 from line to line, and
  // the right one the weights, moved back by 1. Both take a lane's four entries from neighbouring samples.
  // Outputs past the `Wanted` ones repeat those.
  template <int Wanted, int Weights, int Count>
  static __device__ __forceinline__ void correlate(Outputs<Count>& sums, const T* row, const Half* weights) {
    const int lane = threadIdx.x % 32;
    const auto* quads = reinterpret_cast<const Pack<T, 4>*>(row) + lane / 4 % (Wanted / 8) * 2 + lane % 4;
    const int first = lane % 4 * 4 - lane / 4;
    const u32* words = reinterpret_cast<const u32*>(weights) + (first >> 1);
    const u32 halves = first % 2 == 0 ? 0x3210 : 0x5432;
#pragma unroll
    for (int block = 0; block < Count / 128; ++block) {
#pragma unroll
      for (int step = 0; step < ceil_div(Weights + 7, 16); ++step) {
        const auto upper = quads[32 * block + 4 * step], lower = quads[32 * block + 4 * step + 64 % Wanted / 4];
        const u32* three = words + 8 * step;
        mma_16x8x16<Half>(sums.blocks[block], {upper.word[0], lower.word[0], upper.word[1], lower.word[1]},
                          {__byte_perm(three[0], three[1], halves), __byte_perm(three[1], three[2], halves)});
      }
    }
  }
};

// For f32, and up to 64 taps.
struct ByFmas {
  using Tap = float;

  static __device__ __forceinline__ void filter(Outputs<kSpan>& sums, const T* row, const Tap* taps) {
    const Pair* own = reinterpret_cast<const Pair*>(row) + threadIdx.x % 32;
#pragma unroll 4
    for (int step = 0; step <= kTaps / 2; ++step) {
#pragma unroll
      for (int q = 0; q < sums.kPairs; ++q)
        add(sums(q, 0), sums(q, 1), own + 32 * q + step, reinterpret_cast<const Pair*>(taps)[step]);
    }
  }

  // The lanes that have the same two lags share the weights between them.
  static __device__ __forceinline__ void add_lags(LagSums& sums, const T* row, const T* weights) {
    const int slice = threadIdx.x % 32 / kLagLanes;
    const Pair* own = reinterpret_cast<const Pair*>(row) + slice + threadIdx.x % kLagLanes;
    float even = 0, odd = 0;
#pragma unroll 8
    for (int step = 0; step < kSpan / 2; step += 32 / kLagLanes)
      add(even, odd, own + step, reinterpret_cast<const Pair*>(weights)[slice + step]);
    sums(0, 0) += even;
    sums(0, 1) += odd;
  }

  static __device__ __forceinline__ void finish_lags(LagSums& sums) {
    sums(0, 0) = sum_across_lanes<kLagLanes>(sums(0, 0));
    sums(0, 1) = sum_across_lanes<kLagLanes>(sums(0, 1));
  }

 private:
  static constexpr int kLagLanes = least(kTaps / 2, 32);

  static __device__ __forceinline__ void add(float& even, float& odd, const Pair* samples, Pair weights) {
    const Pair near = samples[0], far = samples[1];
    even = fmaf(near[1], weights[1], fmaf(near[0], weights[0], even));
    odd = fmaf(far[0], weights[1], fmaf(near[1], weights[0], odd));
  }
};

}  // namespace shapejit::backward
