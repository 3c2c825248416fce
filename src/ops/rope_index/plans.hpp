#pragma once

#include "ops/rope_index/problem.hpp"
#include "plan/built_in.hpp"

namespace shapejit::detail::mrope {

// "direct" is one launch, for a few thousand tokens. "tiled" is two, for up to half a million. "scanned" is three, for
// any number, and "generic" is the same standing in for another. All leave sizes and strides to the launch.
std::vector<Plan> plans(const Problem& problem, Arch arch);

// See Planner::generic_variants.
std::vector<Problem> generic_variants(const Problem& problem);

}  // namespace shapejit::detail::mrope
