#pragma once

#include "op/keys.hpp"

namespace shapejit::detail::collectives {

Verdict compare_gathered(const Keys& keys, const Arrays& inputs, const Arrays& results);
Verdict compare_summed(const Keys& keys, const Arrays& inputs, const Arrays& results);

}  // namespace shapejit::detail::collectives
