#include "ops/arguments.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace shapejit::detail {

const Types kFloats{{DType::f32, DType::bf16, DType::f16}, "f32, bf16 or f16"};

void Types::check(const char* op, const char* name, DType dtype) const {
  if (std::ranges::find(allowed, dtype) == allowed.end())
    reject("{}: {} is {}, but must be {}", op, name, to_string(dtype), words);
}

void Arguments::input(Named argument, const Types& types) const {
  types.check(op_, argument.name, argument.tensor.dtype());
  check_beside(op_, argument, first_);
}

void Arguments::input(Named argument, const Types& types, const Dims& sizes, const char* reason) const {
  if (argument.tensor.sizes() != sizes) {
    reject("{}: {} is {}, but must be {}: {}", op_, argument.name, to_string(argument.tensor.sizes()), to_string(sizes),
           reason);
  }
  input(argument, types);
}

void Arguments::output(Named argument, const Types& types, const Dims& sizes, const char* reason) const {
  input(argument, types, sizes, reason);
  check_unexpanded(op_, argument);
}

// Each axis must step over all that the axes of smaller stride reach.
void check_unexpanded(const char* op, Named argument) {
  const Dims& sizes = argument.tensor.sizes();
  const Dims& strides = argument.tensor.strides();
  for (std::size_t axis = 0; axis < sizes.size() && argument.tensor.elements() > 0; ++axis) {
    std::int64_t reach = 0;
    for (std::size_t inner = 0; inner < sizes.size(); ++inner) {
      if (inner != axis && std::abs(strides[inner]) <= std::abs(strides[axis]))
        reach += (sizes[inner] - 1) * std::abs(strides[inner]);
    }
    if (sizes[axis] > 1 && std::abs(strides[axis]) <= reach) {
      reject("{}: elements of {} may share memory (sizes {}, strides {}); pass a tensor that is not expanded", op,
             argument.name, to_string(sizes), to_string(strides));
    }
  }
}

}  // namespace shapejit::detail
