// The plain host reference, in double precision, and inputs like a trained model's.
#pragma once

#include "op/keys.hpp"

namespace shapejit::detail::mixer {

Verdict compare_with_reference(const Keys& keys, const Arrays& inputs, const Arrays& results);

void make_inputs(const Keys& keys, Arrays& inputs, std::mt19937_64& random);

}  // namespace shapejit::detail::mixer
