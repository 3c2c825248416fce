// Typed access to the pixels of a stack of masks.
//
// Constants: kPixels, and kWidth: 4 where every mask is contiguous and made of aligned runs of 4 pixels, else 1.
#pragma once

#include "shapejit/common/memory.cuh"
#include "shapejit/masks/lists.cuh"

namespace shapejit {

// What one access moves.
template <class T>
struct alignas(kWidth * sizeof(T)) Run {
  T pixel[kWidth];
};

// `Out` is float, or T itself.
template <class Out, class T>
__device__ __forceinline__ Run<Out> converted(const Run<T>& run) {
  Run<Out> result;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) result.pixel[i] = Out(run.pixel[i]);
  return result;
}

template <class T>
__device__ __forceinline__ Run<T> run_of(float value) {
  Run<T> run;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) run.pixel[i] = T(value);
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

}  // namespace shapejit
