// From a user's spec to the same Declaration that a built-in operator has.
#pragma once

#include "op/defined/definition.hpp"

namespace shapejit::detail {

// `id` is a hash of all of the spec but its reference. The result lasts as long as the process, and is shared by the
// specs that have this id and no reference.
const Declaration& declare_defined(const OperatorSpec& spec, const std::string& id);

}  // namespace shapejit::detail
