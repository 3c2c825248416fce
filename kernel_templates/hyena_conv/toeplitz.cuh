// A filter of up to some hundred taps applied by one warp on the tensor cores.
//
// The tile's 256 samples of a channel are a matrix of 16 rows. The convolution is the sum of its products, shifted by
// 0, 1, 2, ... rows, with 16 by 16 Toeplitz blocks of the taps. The columns of both are permuted so that a lane's
// operands and results are its own two quads.
//
// Constants: T, which is Half: bf16 or f16; H, kHalo (a multiple of 32).
#pragma once

#include "shapejit/common/mma.cuh"
#include "shapejit/hyena_conv/terms.cuh"
#include "shapejit/hyena_conv/tile.cuh"

namespace shapejit {

template <class Half>
class ToeplitzFilter {
  using Split = Terms<Half>;
  static constexpr int kMargin = 16;
  static constexpr int kEntries = (kHalo + 2 * kMargin) / 32;  // that each lane makes

  // For each term, taps k and k - 1.
  struct alignas(sizeof(Split)) Entry : Split {};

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
    if constexpr (Split::kScaled) scale_into_range(taps);
    float lost = 0;
    u32 rank = 0;
#pragma unroll
    for (int n = 0; n < kEntries; ++n) {
      const Split terms = Split::of(taps[n][0], taps[n][1]);
      lost += terms.lost(0, taps[n][0]);
      rank = larger(rank, Loss::rank_of(taps[n][0], larger(32 * n + lane - kMargin + 3, 0) & ~3));
      shared_.entries[32 * n + lane] = {terms};
    }
    loss_ = {};
    if constexpr (Split::kCut) loss_.add(lost, rank);
  }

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
      for (int t = 0; t < Split::kCount; ++t) {
        mma_16x8x16<Half>(halves[0], samples, {on.word[t], before.word[t]});
        mma_16x8x16<Half>(halves[1], samples, {after.word[t], on.word[t]});
      }
    }
#pragma unroll
    for (int i = 0; i < 8; ++i)
      sums[i / 4][i % 4] += halves[i % 4 / 2][i / 4 * 2 + i % 2] * (Split::kScaled ? unscale_ : 1);
    if constexpr (Split::kCut) {
      const Quad* earlier = own - least(loss_.lag(), kHalo) / 4;
#pragma unroll
      for (int i = 0; i < 8; ++i) sums[i / 4][i % 4] += loss_.sum * earlier[i / 4 * 32][i % 4];
    }
  }

 private:
  __device__ __forceinline__ void scale_into_range(float (&taps)[kEntries][2]) {
    TapScale scale;
#pragma unroll
    for (int n = 0; n < kEntries; ++n) scale.include(taps[n][0]);
    scale.agree();
    unscale_ = scale.inverse();
#pragma unroll
    for (int i = 0; i < 2 * kEntries; ++i) taps[i / 2][i % 2] *= scale.factor();
  }

  Shared& shared_;
  float unscale_ = 1;
  Loss loss_;
};

}  // namespace shapejit
