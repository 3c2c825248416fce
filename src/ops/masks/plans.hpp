#pragma once

#include "ops/masks/problem.hpp"
#include "plan/built_in.hpp"

namespace shapejit::detail::masks {

// "sift" dismisses most pairs unseen, and serves suppress_masks with few objects. "product" compares all pairs on the
// tensor cores. "screen" tries the first on many objects, and falls back on the second. "direct" is gather_masks.
// "generic" is one of the others with the size of a mask left to the launch.
std::vector<Plan> plans(const Problem& problem, Arch arch);

// See Planner::generic_variants.
std::vector<Problem> generic_variants(const Problem& problem);

}  // namespace shapejit::detail::masks
