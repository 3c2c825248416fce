#pragma once

#include "ops/gather_linear/problem.hpp"

namespace shapejit::detail::linear {

// cuBLASLt's fast 16-bit kernels need sizes that are whole chunks, and rows that start on one. They are about twice as
// fast as those for pairs of elements, and four times as fast as the rest. So a large product is worth padded copies of
// the operands that fall short, if it uses each copied element often enough.
void pad_if_worthwhile(Problem& problem, const Frame& frame);

}  // namespace shapejit::detail::linear
