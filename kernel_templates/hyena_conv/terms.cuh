// Taps as operands of the tensor cores. Those of another type than the samples are the sum of two halves, and for f16
// are scaled into its range.
//
// Constants: H.
#pragma once

#include "shapejit/common/pack.cuh"
#include "shapejit/common/reduce.cuh"

namespace shapejit {

template <class Half>
struct Terms {
  static constexpr int kCount = same_type<H, Half> ? 1 : 2;
  static constexpr bool kScaled = kCount == 2 && same_type<Half, f16>;
  static constexpr bool kCut = same_type<H, float> && same_type<Half, bf16>;  // two terms keep only 16 bits

  u32 word[kCount];

  // Of two taps.
  static __device__ __forceinline__ Terms of(float low, float high) {
    const Pack<Half, 2> rounded = pack_of<Half>({low, high});
    Terms terms{{rounded.word[0]}};
    if constexpr (kCount == 2) terms.word[1] = round_pair<Half>(low - rounded[0], high - rounded[1]);
    return terms;
  }

  // What they lack of tap i.
  __device__ __forceinline__ float lost(int i, float tap) const {
#pragma unroll
    for (const u32 term : word) tap -= bit_cast<Pack<Half, 2>>(term)[i];
    return tap;
  }
};

// The power of two that brings the largest of a warp's taps to between 2^13 and 2^14, unless all are tiny.
struct TapScale {
  u32 exponent = 64;

  __device__ __forceinline__ void include(float tap) { exponent = max(exponent, bit_cast<u32>(tap) >> 23 & 0xff); }

  __device__ __forceinline__ void agree() { exponent = largest_across_warp(exponent); }

  __device__ __forceinline__ float factor() const { return bit_cast<float>((254 + 13 - exponent) << 23); }
  __device__ __forceinline__ float inverse() const { return bit_cast<float>((exponent - 13) << 23); }
};

// What a filter's terms have lost in all. As one more tap, it lets a filter that removes a signal's mean still do so.
// Its place is just after the largest, where it meets no sample that a far greater product does not.
struct Loss {
  static constexpr u32 kLags = 1024;

  float sum = 0;
  u32 largest = 0;

  // The leading bits of a tap's size, and then the lag that it suggests.
  static __device__ __forceinline__ u32 rank_of(float tap, u32 lag) {
    return bit_cast<u32>(fabsf(tap)) / kLags * kLags | lag;
  }

  // From every lane.
  __device__ __forceinline__ void add(float own, u32 rank) {
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) own += __shfl_xor_sync(~0U, own, distance);
    sum += own;
    largest = larger(largest, largest_across_warp(rank));
  }

  __device__ __forceinline__ int lag() const { return largest % kLags; }
};

}  // namespace shapejit
