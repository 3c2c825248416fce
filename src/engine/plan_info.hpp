// Plans in words and figures, for `explain`.
#pragma once

#include "engine/plan.hpp"

namespace shapejit::detail {

std::vector<PlanInfo> describe(const std::vector<Plan>& plans, const void* frame, int ranks);

}  // namespace shapejit::detail
