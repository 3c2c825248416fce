// Access to parameters and their gradients, whose types are left to the launch.
#pragma once

#include "shapejit/hyena_conv/operands.cuh"
// The host's structs build on the forward pass's.
#include "shapejit/hyena_conv_backward/abi.cuh"

namespace shapejit::backward {

using namespace abi::hyena_backward;

__device__ __forceinline__ i64 index_in(const Matrix& matrix, i64 row, i64 column) {
  return row * matrix.row_stride + column * matrix.column_stride;
}

__device__ __forceinline__ float value_in(const Matrix& matrix, i64 index) {
  return matrix.data == nullptr ? 0 : float_at(matrix.data, index, matrix.element);
}

__device__ __forceinline__ void set_in(const Matrix& matrix, i64 index, float value) {
  if (matrix.element == abi::Element::f32) {
    static_cast<float*>(matrix.data)[index] = value;
  } else {
    static_cast<unsigned short*>(matrix.data)[index] =
        matrix.element == abi::Element::bf16 ? bf16(value).bits : f16(value).bits;
  }
}

// Of the lanes that are multiples of `Apart` from each other.
template <int Apart = 1>
__device__ __forceinline__ float sum_across_lanes(float value) {
#pragma unroll
  for (int distance = Apart; distance < 32; distance *= 2) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

}  // namespace shapejit::backward
