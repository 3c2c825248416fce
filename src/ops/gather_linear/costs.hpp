// The choice between linear.cu and cuBLASLt.
#pragma once

#include "ops/gather_linear/problem.hpp"

namespace shapejit::detail::linear {

// Whether packing for cuBLASLt is likely to beat linear.cu.
bool prefers_library(const Problem& problem);

}  // namespace shapejit::detail::linear
