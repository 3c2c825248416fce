// Typed access to the pixels of a stack of masks, and to the lists beside it.
//
// Constants: kPixels, and kWidth: 4 where every mask is contiguous and made of aligned runs of 4 pixels, else 1.
#pragma once

#include "shapejit/common/memory.cuh"
#include "shapejit/masks/abi.cuh"

namespace shapejit {

using namespace abi::masks;

// What one access moves.
template <class T>
struct alignas(kWidth * sizeof(T)) Run {
  T pixel[kWidth];
};

template <class T>
__device__ __forceinline__ Run<float> as_floats(const Run<T>& run) {
  Run<float> floats;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) floats.pixel[i] = float(run.pixel[i]);
  return floats;
}

__device__ __forceinline__ Run<float> run_of(float value) {
  Run<float> run;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) run.pixel[i] = value;
  return run;
}

template <class T>
struct Masks : Stack {
  __device__ __forceinline__ u32 size() const { return extent<kPixels>(pixels); }

  // Pixels are numbered in row-major order.
  __device__ __forceinline__ Run<T>* run(i64 mask, u32 pixel) const {
    T* first = static_cast<T*>(data) + mask * stride;
    if constexpr (kWidth > 1) return reinterpret_cast<Run<T>*>(first + pixel);
    int axis = 0;
#pragma unroll 1
    for (; axis + 1 < axes; ++axis) {
      first += pixel % axis_size[axis] * axis_stride[axis];
      pixel /= axis_size[axis];
    }
    return reinterpret_cast<Run<T>*>(first + pixel * axis_stride[axis]);
  }
};

template <class T>
__device__ __forceinline__ T& entry(const List& list, i64 object) {
  return static_cast<T*>(list.data)[object * list.stride];
}

__device__ __forceinline__ float score_of(const List& scores, i64 object) {
  return float_at(scores.data, object * scores.stride, scores.element);
}

}  // namespace shapejit
