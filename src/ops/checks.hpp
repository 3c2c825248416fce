// Checks of tensors that every operator makes. Errors name the operator and the argument. They are on the warm path,
// so the tests are inline and the messages are not.
#pragma once

#include "shapejit/tensor.hpp"

namespace shapejit::detail {

struct Named {
  const char* name;
  const Tensor& tensor;
};

[[noreturn, gnu::cold]] void reject_address(const char* op, Named argument);
[[noreturn, gnu::cold]] void reject_elsewhere(const char* op, Named argument, Named first);
[[noreturn, gnu::cold]] void reject_unlike(const char* op, Named argument, Named first);
[[noreturn, gnu::cold]] void reject_overlap(const char* op, const char* written, const char* other,
                                            const char* or_else = "");
void check_interleaved_matrix(const char* op, Named argument);

// The tensor has an address that its type can be read from.
inline void check_address(const char* op, Named argument) {
  const Tensor& tensor = argument.tensor;
  const auto address = reinterpret_cast<std::intptr_t>(tensor.data());
  if (address == 0 || (address & (size_of(tensor.dtype()) - 1)) != 0) [[unlikely]] {
    if (tensor.elements() != 0) reject_address(op, argument);
  }
}

// As above, and it is on the device of `first`.
inline void check_beside(const char* op, Named argument, Named first) {
  if (argument.tensor.device() != first.tensor.device()) reject_elsewhere(op, argument, first);
  check_address(op, argument);
}

// As above, and it has the type of `first`.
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

}  // namespace shapejit::detail
