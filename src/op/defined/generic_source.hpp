// A user's kernel with its sizes left to the launch, though its text has them as constants.
#pragma once

#include <span>

#include "shapejit/kernel.hpp"

namespace shapejit::detail {

// Its parameters are an int for each of `sizes`, and then `passed` more: the kernel's own, and unused ones. It does not
// compile if the source needs a size to be a constant, as for an array's length.
KernelSpec with_sizes_at_launch(KernelSpec spec, std::span<const std::string> sizes, std::size_t passed);

// Whether a parameter of that is one that the user's kernel lacks.
bool is_unused(const Parameter& parameter);

}  // namespace shapejit::detail
