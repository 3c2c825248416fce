// For the operators that take objects in order of prompt and score.
#pragma once

#include "ops/masks/problem.hpp"
#include "plan/plan.hpp"

namespace shapejit::detail::masks {

inline constexpr const char* kPerMask = "one for each mask";

// Throws if there are too many.
void check_sortable(const char* op, const Tensor& masks);

// The step before it must wait for its own predecessor, and have blocks whenever there are objects.
void add_sorting(Plan& plan, FieldOf<Sorting> sorting);

}  // namespace shapejit::detail::masks
