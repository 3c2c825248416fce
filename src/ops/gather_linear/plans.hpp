#pragma once

#include "ops/gather_linear/problem.hpp"
#include "plan/built_in.hpp"

namespace shapejit::detail::linear {

// "direct" is our kernel on the caller's tensors, in one launch where it can be, and "packed" is the same on an aligned
// copy of x. "library" packs what cuBLASLt cannot read in place. "generic" is "direct" with every size and stride left
// to the launch.
std::vector<Plan> plans(const Problem& problem, Arch arch);

// See Planner::generic_variants.
std::vector<Problem> generic_variants(const Problem& problem);

}  // namespace shapejit::detail::linear
