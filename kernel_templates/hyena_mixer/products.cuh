// The products of 16 channels' samples with Toeplitz blocks of one filter's taps, on the tensor cores. Each block of 16
// samples adds to its own sums, and to those of later ones, which wait in registers.
//
// The product's rows and columns are permuted so that a lane has four samples of two neighbouring channels, as its
// operands and as its results. Samples are the sum of two bf16, and so are taps of another type: one would not do where
// the filter cancels a large mean, and f16 lacks the range.
//
// Constants: those of row.cuh, and kShifts, the number of blocks.
#pragma once

#include "shapejit/common/mma.cuh"
#include "shapejit/common/pack.cuh"
#include "shapejit/hyena_mixer/row.cuh"

namespace shapejit {

inline constexpr int kBlock = 16;
inline constexpr bool kExactTaps = kFilterType == static_cast<int>(abi::Element::bf16);

struct Halves {
  u32 high, low;
};

__device__ __forceinline__ Halves halves_of(float first, float second) {
  const Pack<bf16, 2> high{{round_pair<bf16>(first, second)}};
  return {high.word[0], round_pair<bf16>(first - high[0], second - high[1])};
}

// Of this lane's operand `which`, of three, for one block. Column n of half m is sample 4 (n / 2) + n % 2 + 2 m, and
// the lane's operands are samples 4 (lane % 4) on.
__device__ __forceinline__ int lag_of(int shift, int which) {
  const int lane = threadIdx.x % 32, diagonal = lane / 8 * 4 + lane / 4 % 2 - lane % 4 * 4;
  return shift * kBlock + diagonal + 2 * (which - 1);
}

__device__ __forceinline__ Halves taps_at(const Mixer& mixer, u32 filter, int lag) {
  return halves_of(tap_at(mixer, filter, lag), tap_at(mixer, filter, lag - 1));
}

class Products {
 public:
  // Takes the next block, [channel][sample]. `taps(shift, which)` gives the taps at that operand's lag.
  template <class Taps>
  __device__ __forceinline__ void push(const float (&samples)[2][4], Taps taps) {
    u32 high[4], low[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Halves both = halves_of(samples[i % 2][i / 2 * 2], samples[i % 2][i / 2 * 2 + 1]);
      high[i] = both.high;
      low[i] = both.low;
    }
#pragma unroll
    for (int i = 0; i < 2 * kShifts; ++i) {
      const int shift = i / 2, half = i % 2;
      float (&sum)[4] = sums_[shift][half];
#pragma unroll
      for (int j = 0; j < 4; ++j) sum[j] = shift + 1 < kShifts ? sums_[shift + 1][half][j] : 0;
      const Halves first = taps(shift, half + 1), second = taps(shift, half);
      mma_16x8x16<bf16>(sum, low, {first.high, second.high});
      if constexpr (!kExactTaps) mma_16x8x16<bf16>(sum, high, {first.low, second.low});
      mma_16x8x16<bf16>(sum, high, {first.high, second.high});
    }
  }

  // Of the latest block.
  __device__ __forceinline__ float result(int channel, int sample) const {
    return sums_[0][sample / 2][2 * channel + sample % 2];
  }

 private:
  float sums_[kShifts][2][4] = {};
};

}  // namespace shapejit
