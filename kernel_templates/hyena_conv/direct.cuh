// A short filter applied tap by tap, by one warp.
//
// Constants: T, H, kHalo; kExact: whether to take all kHalo + 1 taps in unrolled code, not only the filter's in a loop.
#pragma once

#include "shapejit/hyena_conv/tile.cuh"

namespace shapejit {

class DirectFilter {
 public:
  using Taps = Pack<float, 4>;

  struct Shared {
    Taps taps[kHalo / 4 + 1];
  };

  __device__ __forceinline__ explicit DirectFilter(Shared& shared) : shared_(shared) {}

  __device__ __forceinline__ void load(const Filters& filters, u32 filter) {
    const auto taps = taps_of<H, false>(filters, filter, 0);
    steps_ = kExact ? kHalo / 4 : (filters.length + 2) / 4;
#pragma unroll 1
    for (int k = threadIdx.x % 32; k < 4 * steps_ + 4; k += 32)
      reinterpret_cast<float*>(shared_.taps)[k] = taps.value(k);
  }

  // Adds the convolution to `sums`. `own` is this lane's first quad in a row of x2 * v.
  __device__ __forceinline__ void apply(float (&sums)[kQuads][4], const Quad* own) const {
    Taps later = shared_.taps[0];
    step<true, false>(sums, own, later, later);
    if constexpr (kExact) {
#pragma unroll
      for (int back = 1; back < kHalo / 4; ++back) advance<false>(sums, own, later, back);
      advance<true>(sums, own, later, kHalo / 4);
    } else {
#pragma unroll 1
      for (int back = 1; back <= steps_; ++back) advance<false>(sums, own, later, back);
    }
  }

 private:
  template <bool Last>
  __device__ __forceinline__ void advance(float (&sums)[kQuads][4], const Quad* own, Taps& later, int back) const {
    const Taps earlier = later;
    later = shared_.taps[back];
    step<false, Last>(sums, own - back, earlier, later);
  }

  // Sample i of the quad n back reaches output j through tap 4 n + j - i. `later` holds the taps from 4 n on.
  template <bool First, bool Last>
  static __device__ __forceinline__ void step(float (&sums)[kQuads][4], const Quad* back, Taps earlier, Taps later) {
#pragma unroll
    for (int q = 0; q < kQuads; ++q) {
      const Quad samples = back[32 * q];
#pragma unroll
      for (int n = 0; n < 16; ++n) {
        const int i = n / 4;
        const int j = n % 4;
        if ((First && j < i) || (Last && j > i)) continue;
        sums[q][j] = fmaf(samples[i], j >= i ? later[j - i] : earlier[j - i + 4], sums[q][j]);
      }
    }
  }

  Shared& shared_;
  int steps_ = 0;
};

}  // namespace shapejit
