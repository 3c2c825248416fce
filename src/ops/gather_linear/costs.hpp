// The choice among the ways to run a problem.
#pragma once

#include <vector>

#include "ops/gather_linear/tiling.hpp"

namespace shapejit::detail::linear {

enum class Method : std::uint8_t { direct, packed, library };

struct Choice {
  Method method;
  Tiling tiling;  // of linear.cu, which the library does not use
  double microseconds;
};

// Each method that suits the problem, the likeliest to be fastest first.
std::vector<Choice> ranked_choices(const Problem& problem);

}  // namespace shapejit::detail::linear
