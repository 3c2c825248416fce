// A user's signature in the notation of the built-in operators, with a struct laid out for its arguments.
#pragma once

#include "op/defined/signature.hpp"
#include "op/notation.hpp"
#include "shapejit/any_operator.hpp"

namespace shapejit::detail {

// Its keys are the types, the sizes in order of first appearance, the scalars, and has_NAME for each optional tensor.
// Throws for a name that means two things.
DraftDeclaration draft_of(const OperatorSpec& spec, const WrittenSignature& written);

}  // namespace shapejit::detail
