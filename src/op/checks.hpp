// Holds a call against its declaration. Errors name the operator and the argument.
#pragma once

#include "op/call_view.hpp"

namespace shapejit::detail {

void check_inputs(const CallView& call);

// The inputs, then the outputs and what they overlap.
void check_call(const CallView& call);

// "f32, bf16 or f16".
std::string listed_types(std::span<const DType> types);

}  // namespace shapejit::detail
