#pragma once

#include "ops/hyena_mixer/problem.hpp"
#include "plan/built_in.hpp"

namespace shapejit::detail::mixer {

// "step" serves one token, and "scan" a modal filter, as does "chained", whose blocks take turns. For taps, "window"
// holds a few in registers, "toeplitz" uses the tensor cores, and "direct" takes any number. "generic" is one of these
// with the sizes and the parameters' types left to the launch.
std::vector<Plan> plans(const Problem& problem, Arch arch);

// See Planner::generic_variants.
std::vector<Problem> generic_variants(const Problem& problem);

}  // namespace shapejit::detail::mixer
