// A typed abi::View whose sizes and layout are as constant as the plan made them.
#pragma once

#include "shapejit/common/memory.cuh"

namespace shapejit {

template <class T, int Layout, i64 Size0, i64 Size1, i64 Size2>
struct Array3 {
  static constexpr bool kChunked = Layout != abi::kStrided;
  static constexpr bool kOneShard = Size1 == 1;
  static constexpr bool kExactRows = Size1 != abi::kDynamic && Size2 != abi::kDynamic;
  static constexpr bool kExact = Size0 != abi::kDynamic && kExactRows;

  // 64-bit division is slow, and needless where the plan shows that the elements are few enough.
  using Index = typename Choose < kExact && Size0 * Size1* Size2<(1LL << 31), u32, u64>::type;

  // What the layout lets one access move, and how many elements that is.
  using Unit = typename Choose<kChunked, Chunk, T>::type;
  static constexpr int kUnitElements = sizeof(Unit) / sizeof(T);

  abi::View view;

  __device__ __forceinline__ i64 size(int axis) const {
    return axis == 0   ? extent<Size0>(view.size[0])
           : axis == 1 ? extent<Size1>(view.size[1])
                       : extent<Size2>(view.size[2]);
  }

  __device__ __forceinline__ i64 stride(int axis) const {
    if (axis == 2) return kChunked ? 1 : view.stride[2];
    if (Layout != abi::kDense) return view.stride[axis];
    return axis == 1 ? size(2) : size(1) * size(2);
  }

  __device__ __forceinline__ i64 offset(i64 i0, i64 i1, i64 i2) const {
    return i0 * stride(0) + i1 * stride(1) + i2 * stride(2);
  }

  __device__ __forceinline__ T* at(i64 i0, i64 i1, i64 i2) const {
    return static_cast<T*>(view.data) + offset(i0, i1, i2);
  }

  __device__ __forceinline__ u64 units() const { return size(0) * size(1) * (size(2) / kUnitElements); }

  // Units are numbered in row-major order.
  template <class Number>
  __device__ __forceinline__ Unit* unit(Number number) const {
    using Place = typename Choose<sizeof(Number) == 4, u32, Index>::type;
    const auto index = static_cast<Place>(number);
    if constexpr (Layout == abi::kDense) return static_cast<Unit*>(view.data) + index;
    const auto per_row = static_cast<Place>(size(2) / kUnitElements);
    const auto rows = static_cast<Place>(size(1));
    return reinterpret_cast<Unit*>(at(index / per_row / rows, index / per_row % rows, index % per_row * kUnitElements));
  }
};

// Copies *source(i) to *destination(i) for i = first, first + step, ... below `end`, with four loads in flight.
template <class Unit, class Index, class Destination, class Source>
__device__ __forceinline__ void copy_units(Destination destination, Source source, Index first, Index step, Index end) {
  constexpr int kInFlight = 4;
#pragma unroll 1
  for (Index base = first; base < end; base += kInFlight * step) {
    Unit values[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (base + i * step < end) values[i] = *source(base + i * step);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (base + i * step < end) *destination(base + i * step) = values[i];
    }
  }
}

}  // namespace shapejit
