// A warp's tile of outputs in plain f32 arithmetic. Every lane holds a partial sum of every output, so the warp reads
// 512 contiguous bytes of a row at a time. Rows and Batch are powers of two.
#pragma once

#include "shapejit/gather_linear/columns.cuh"

namespace shapejit {

template <class T, int Rows, int Batch>
struct FmaTile {
  static constexpr int kLanesAlongSum = 32;
  static constexpr int kWeightChunks = Rows;
  static constexpr int kXChunks = Batch;

  float sum[Batch * Rows] = {};

  static __device__ __forceinline__ int row_of(int /*lane*/, int i) { return i; }

  template <class Weights, class X>
  __device__ __forceinline__ void multiply(const Weights (&weights)[Rows], const X (&x)[Batch]) {
#pragma unroll
    for (int e = 0; e < kChunkElements<T>; ++e) {
#pragma unroll
      for (int i = 0; i < Batch * Rows; ++i) sum[i] += element(weights[i % Rows], e) * element(x[i / Rows], e);
    }
  }

  template <class Emit>
  __device__ __forceinline__ void finish(int lane, Emit emit) {
    reduce<16, Batch * Rows>(lane, 0, true, emit);
  }

 private:
  template <class Values>
  static __device__ __forceinline__ float element(const Values& values, int e) {
    return float(bit_cast<Elements<T>>(values).at[e]);
  }

  // Lanes `Distance` apart each keep half of the `Count` outputs from `first` on and hand over the other half, which
  // takes one shuffle per output in all, not five.
  template <int Distance, int Count, class Emit>
  __device__ __forceinline__ void reduce(int lane, int first, bool owner, Emit emit) {
    const bool upper = (lane & Distance) != 0;
    if constexpr (Distance == 0) {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        if (owner) emit((first + i) % Rows, (first + i) / Rows, sum[i]);
      }
    } else if constexpr (Count == 1) {
      sum[0] += __shfl_xor_sync(~0U, sum[0], Distance);
      reduce<Distance / 2, 1>(lane, first, owner && !upper, emit);
    } else {
      constexpr int kHalf = Count / 2;
#pragma unroll
      for (int i = 0; i < kHalf; ++i) {
        const float low = sum[i];
        const float high = sum[kHalf + i];
        sum[i] = (upper ? high : low) + __shfl_xor_sync(~0U, upper ? low : high, Distance);
      }
      reduce<Distance / 2, kHalf>(lane, first + (upper ? kHalf : 0), owner, emit);
    }
  }
};

}  // namespace shapejit
