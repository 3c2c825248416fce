#pragma once

#include "op/keys.hpp"

namespace shapejit::detail::linear {

// Each output as a sum in double precision.
Verdict compare_with_reference(const Keys& keys, const Arrays& inputs, const Arrays& results);

}  // namespace shapejit::detail::linear
