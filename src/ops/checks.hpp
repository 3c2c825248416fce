// Checks of tensors that every operator makes. Errors name the operator and the argument. They are on the warm path,
// so the tests are inline and the messages are not.
#pragma once

#include <cstdlib>

#include "common/abi.cuh"
#include "shapejit/tensor.hpp"

namespace shapejit::detail {

struct Named {
  const char* name;
  const Tensor& tensor;
};

[[noreturn]] void reject_address(const char* op, Named argument);
[[noreturn]] void reject_unlike(const char* op, Named argument, Named first);
void check_interleaved_matrix(const char* op, Named argument);

// The tensor has an address that its type can be read from.
inline void check_address(const char* op, Named argument) {
  const Tensor& tensor = argument.tensor;
  const auto address = reinterpret_cast<std::intptr_t>(tensor.data());
  if ((address == 0 || (address & (size_of(tensor.dtype()) - 1)) != 0) && tensor.elements() != 0)
    reject_address(op, argument);
}

// As above, and it has the type and the device of `first`.
inline void check_like(const char* op, Named argument, Named first) {
  if (argument.tensor.dtype() != first.tensor.dtype() || argument.tensor.device() != first.tensor.device())
    reject_unlike(op, argument, first);
  check_address(op, argument);
}

// No two elements of this matrix share an address.
inline void check_writable_matrix(const char* op, Named argument) {
  const Tensor& matrix = argument.tensor;
  if (matrix.strides()[1] != 1 || matrix.strides()[0] < matrix.sizes()[1]) check_interleaved_matrix(op, argument);
}

inline bool may_overlap(const Tensor& a, const Tensor& b) { return a.may_overlap(b); }

// The most that a kernel may assume about a view: abi::kDense, kAligned or kStrided.
inline int layout_of(const abi::View& view, DType dtype) {
  const auto byte_offsets =
      static_cast<std::uintptr_t>((view.size[2] | view.stride[0] | view.stride[1]) * size_of(dtype));
  if (view.stride[2] != 1 || (reinterpret_cast<std::uintptr_t>(view.data) | byte_offsets) % 16 != 0)
    return abi::kStrided;
  return view.stride[1] == view.size[2] && view.stride[0] == view.size[1] * view.size[2] ? abi::kDense : abi::kAligned;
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
