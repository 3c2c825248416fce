// The plain host reference: each output as a sum in double precision.
#pragma once

#include <span>

#include "op/keys.hpp"

namespace shapejit::detail::hyena {

Verdict compare_with_reference(const Keys& keys, const Arrays& inputs, const Arrays& results);

}  // namespace shapejit::detail::hyena
