// The mask operators in plain host code.
#pragma once

#include "op/keys.hpp"

namespace shapejit::detail::masks {

// Each object's, or zeros if the inputs have none.
std::vector<std::int64_t> prompts_in(const Arrays& inputs);

Verdict compare_gathering(const Keys& keys, const Arrays& inputs, const Arrays& results);
Verdict compare_suppression(const Keys& keys, const Arrays& inputs, const Arrays& results);
Verdict compare_iou(const Keys& keys, const Arrays& inputs, const Arrays& results);
Verdict compare_nms(const Keys& keys, const Arrays& inputs, const Arrays& results);

}  // namespace shapejit::detail::masks
