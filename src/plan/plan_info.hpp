// Plans in words and figures, for `explain`.
#pragma once

#include "plan/plan.hpp"
#include "shapejit/operators.hpp"

namespace shapejit::detail {

// The workspace starts with `reserved` bytes that are no plan's scratch.
std::vector<PlanInfo> describe(const std::vector<Plan>& plans, const void* args, std::int64_t reserved, int ranks);

// "BLOCK=128,T=f32".
std::string name_of_choice(std::span<const Constant> constants);

}  // namespace shapejit::detail
