#include "ops/checks.hpp"

#include <cstdlib>
#include <numeric>

#include "core/error.hpp"

namespace shapejit::detail {

void reject_address(const char* op, Named argument) {
  const Tensor& tensor = argument.tensor;
  if (tensor.data() == nullptr)
    reject("{}: {} is {}, but its address is null", op, argument.name, to_string(tensor.sizes()));
  reject("{}: the address of {} is not a multiple of its element's {} bytes", op, argument.name,
         size_of(tensor.dtype()));
}

void reject_elsewhere(const char* op, Named argument, Named first) {
  reject("{}: {} is on {}, but {} is on {}; move them to one device", op, argument.name,
         to_string(argument.tensor.device()), first.name, to_string(first.tensor.device()));
}

void reject_unlike(const char* op, Named argument, Named first) {
  if (argument.tensor.dtype() != first.tensor.dtype()) {
    reject("{}: {} is {}, but {} is {}; convert them to one type", op, argument.name,
           to_string(argument.tensor.dtype()), first.name, to_string(first.tensor.dtype()));
  }
  reject_elsewhere(op, argument, first);
}

void reject_overlap(const char* op, const char* written, const char* other, const char* or_else) {
  reject("{}: {} overlaps {}; give it memory of its own{}", op, written, other, or_else);
}

void check_interleaved_matrix(const char* op, Named argument) {
  const Dims& sizes = argument.tensor.sizes();
  const std::int64_t down = std::abs(argument.tensor.strides()[0]);
  const std::int64_t across = std::abs(argument.tensor.strides()[1]);
  if (argument.tensor.elements() <= 1) return;
  // The fewest steps down and across that cover the same distance are across / gcd and down / gcd.
  const std::int64_t common = std::gcd(down, across);
  if (common == 0 || (across / common < sizes[0] && down / common < sizes[1])) {
    reject("{}: elements of {} share memory (sizes {}, strides {}); pass a tensor that is not expanded", op,
           argument.name, to_string(sizes), to_string(argument.tensor.strides()));
  }
}

}  // namespace shapejit::detail
