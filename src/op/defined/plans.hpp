// The stock planner of a user's operator: one launch, for each choice of the tuned constants.
#pragma once

#include "op/defined/definition.hpp"

namespace shapejit::detail {

// They refer to `definition`.
std::vector<Plan> defined_plans(const Definition& definition, std::string_view problem);

std::vector<std::string> defined_variants(const Definition& definition, std::string_view problem);

}  // namespace shapejit::detail
