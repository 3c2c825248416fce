// Elements of the parameters and the state, whose types a plan may fix or leave to the launch.
#pragma once

#include "shapejit/common/types.cuh"
#include "shapejit/hyena_mixer/abi.cuh"

namespace shapejit {

using namespace abi::mixer;

inline constexpr int kF32 = static_cast<int>(abi::Element::f32);

template <int Type>
__device__ __forceinline__ bool is_given(const Strided& array) {
  return Type == kAnyType ? array.data != nullptr : Type != kAbsent;
}

template <int Type>
__device__ __forceinline__ abi::Element element_in(const Strided& array) {
  return Type < 0 ? array.element : static_cast<abi::Element>(Type);
}

__device__ __forceinline__ i64 offset_in(const Strided& array, i64 i, i64 j, i64 k) {
  return i * array.stride[0] + j * array.stride[1] + k * array.stride[2];
}

// Zero if the array is absent.
template <int Type>
__device__ __forceinline__ float value_at(const Strided& array, i64 i, i64 j = 0, i64 k = 0) {
  return is_given<Type>(array) ? float_at(array.data, offset_in(array, i, j, k), element_in<Type>(array)) : 0;
}

template <int Type>
__device__ __forceinline__ void store_at(const Strided& array, i64 i, i64 j, i64 k, float value) {
  if (!is_given<Type>(array)) return;
  const i64 at = offset_in(array, i, j, k);
  const abi::Element element = element_in<Type>(array);
  if (element == abi::Element::f32) {
    static_cast<float*>(array.data)[at] = value;
  } else {
    static_cast<unsigned short*>(array.data)[at] = element == abi::Element::bf16 ? bf16(value).bits : f16(value).bits;
  }
}

// exp(log_pole * steps). In f32, a pole that barely decays would be wrong by a percent after a million steps.
__device__ __forceinline__ double decay(float log_pole, i64 steps) {
  return steps == 0 ? 1 : exp(double{log_pole} * steps);
}

}  // namespace shapejit
