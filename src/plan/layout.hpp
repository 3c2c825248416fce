// A tensor's layout and type, in the terms that kernels take.
#pragma once

#include <cstdlib>

#include "common/abi.cuh"
#include "core/error.hpp"
#include "shapejit/tensor.hpp"

namespace shapejit::detail {

// The most that a kernel may assume about a view: abi::kDense, kAligned or kStrided.
inline int layout_of(const abi::View& view, DType dtype) {
  const auto byte_offsets =
      static_cast<std::uintptr_t>((view.size[2] | view.stride[0] | view.stride[1]) * size_of(dtype));
  if (view.stride[2] != 1 || (reinterpret_cast<std::uintptr_t>(view.data) | byte_offsets) % 16 != 0)
    return abi::kStrided;
  return view.stride[1] == view.size[2] && view.stride[0] == view.size[1] * view.size[2] ? abi::kDense : abi::kAligned;
}

inline abi::Element element_of(DType dtype) {
  switch (dtype) {
    case DType::bf16: return abi::Element::bf16;
    case DType::f16: return abi::Element::f16;
    case DType::f64: return abi::Element::f64;
    case DType::i32: return abi::Element::int32;
    case DType::i64: return abi::Element::int64;
    case DType::boolean: return abi::Element::boolean;
    case DType::f32: return abi::Element::f32;
    default: reject("no kernel reads {} by a type that it learns at launch", to_string(dtype));
  }
}

// A view whose axes of size one have the strides that a contiguous array's would.
inline abi::View make_view(void* data, const std::array<std::int64_t, 3>& sizes,
                           const std::array<std::int64_t, 3>& strides) {
  abi::View view{.data = data, .size = {sizes[0], sizes[1], sizes[2]}, .stride = {strides[0], strides[1], strides[2]}};
  if (sizes[2] <= 1) view.stride[2] = 1;
  if (sizes[1] <= 1) view.stride[1] = sizes[2] * view.stride[2];
  if (sizes[0] <= 1) view.stride[0] = sizes[1] * std::abs(view.stride[1]);
  return view;
}

}  // namespace shapejit::detail
