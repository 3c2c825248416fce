// A filter of up to some hundred taps applied by one warp on the tensor cores.
//
// The tile's 256 samples of a channel are a matrix of 16 rows. The convolution is the sum of its products, shifted by
// 0, 1, 2, ... rows, with 16 by 16 Toeplitz blocks of the taps. The columns of both are permuted so that a lane's
// operands and results are its own two quads.
//
// Constants: T, which is Half: bf16 or f16; H, kHalo (a multiple of 32).
#pragma once

#include "shapejit/common/mma.cuh"
#include "shapejit/hyena_conv/tile.cuh"

namespace shapejit {

template <class Half>
class ToeplitzFilter {
  // Taps of another type are the sum of two halves, and for f16 are scaled into its range.
  static constexpr int kTerms = same_type<H, Half> ? 1 : 2;
  static constexpr bool kScaled = kTerms == 2 && same_type<Half, f16>;
  static constexpr bool kCut = same_type<H, float> && same_type<Half, bf16>;  // two terms keep only 16 bits
  static constexpr int kMargin = 16;
  static constexpr int kEntries = (kHalo + 2 * kMargin) / 32;  // that each lane makes

  // For each term, taps k and k - 1.
  struct alignas(4 * kTerms) Entry {
    u32 term[kTerms];
  };

 public:
  struct Shared {
    Entry entries[32 * kEntries];  // from k = -kMargin on
  };

  __device__ __forceinline__ explicit ToeplitzFilter(Shared& shared) : shared_(shared) {}

  __device__ __forceinline__ void load(const Filters& filters, u32 filter) {
    const int lane = threadIdx.x % 32;
    auto line = taps_of<H, false>(filters, filter, lane - kMargin);
    line.begin = kMargin - lane;
    float taps[kEntries][2];
#pragma unroll
    for (int i = 0; i < 2 * kEntries; ++i) taps[i / 2][i % 2] = line.value(i / 2 * 32 - i % 2);
    if constexpr (kScaled) scale_into_range(taps);
    remainder_ = 0;
#pragma unroll
    for (int n = 0; n < kEntries; ++n) {
      const Pack<Half, 2> rounded = pack_of<Half>(taps[n]);
      Entry entry{{rounded.word[0]}};
      if constexpr (kTerms == 2) entry.term[1] = round_pair<Half>(taps[n][0] - rounded[0], taps[n][1] - rounded[1]);
      if constexpr (kCut) remainder_ += taps[n][0] - rounded[0] - bit_cast<Pack<Half, 2>>(entry.term[1])[0];
      shared_.entries[32 * n + lane] = entry;
    }
#pragma unroll
    for (int distance = 1; distance < 32 && kCut; distance *= 2)
      remainder_ += __shfl_xor_sync(~0U, remainder_, distance);
  }

  // The first tap makes up for all that the terms have lost, so that a filter that removes a signal's mean still does.
  __device__ __forceinline__ float with_remainder(float bias) const { return kCut ? bias + remainder_ : bias; }

  // Adds the convolution to `sums`. `own` is this lane's first quad in a row of x2 * v.
  __device__ __forceinline__ void apply(float (&sums)[kQuads][4], const Quad* own) const {
    const int lane = threadIdx.x % 32;
    // Column n of half m gives sample 4 (n / 2) + n % 2 + 2 m of a row, and this lane's operands are samples 4 p on.
    const Entry* diagonal = shared_.entries + kMargin + (lane / 8 * 4 + lane / 4 % 2) - lane % 4 * 4;
    float halves[2][4] = {};
#pragma unroll
    for (int shift = 0; shift <= kHalo / 16; ++shift) {
      const Quad upper = own[-4 * shift];
      const Quad lower = own[32 - 4 * shift];
      const u32 samples[4]{upper.word[0], lower.word[0], upper.word[1], lower.word[1]};
      const Entry before = diagonal[16 * shift - 2], on = diagonal[16 * shift], after = diagonal[16 * shift + 2];
#pragma unroll
      for (int t = 0; t < kTerms; ++t) {
        mma_16x8x16<Half>(halves[0], samples, {on.term[t], before.term[t]});
        mma_16x8x16<Half>(halves[1], samples, {after.term[t], on.term[t]});
      }
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) sums[i / 4][i % 4] += halves[i % 4 / 2][i / 4 * 2 + i % 2] * (kScaled ? unscale_ : 1);
  }

 private:
  // By the power of two that brings the largest tap to between 2^13 and 2^14, if there is one.
  __device__ __forceinline__ void scale_into_range(float (&taps)[kEntries][2]) {
    u32 exponent = 14;
#pragma unroll
    for (int n = 0; n < kEntries; ++n) exponent = max(exponent, bit_cast<u32>(taps[n][0]) >> 23 & 0xff);
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2)
      exponent = max(exponent, __shfl_xor_sync(~0U, exponent, distance));
    unscale_ = bit_cast<float>((exponent - 13) << 23);
#pragma unroll
    for (int i = 0; i < 2 * kEntries; ++i) taps[i / 2][i % 2] *= bit_cast<float>((254 + 13 - exponent) << 23);
  }

  Shared& shared_;
  float unscale_ = 1, remainder_ = 0;
};

}  // namespace shapejit
