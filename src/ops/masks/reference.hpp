// The mask operators in plain host code.
#pragma once

#include "op/keys.hpp"

namespace shapejit::detail::masks {

// [N, M] f32.
Array reference_iou(const Array& a, const Array& b);

// "out", "suppressed" and "areas", from the masks of all ranks.
Arrays reference_suppression(const Array& masks, const Array& last_occluded, float threshold, bool reverse);

Verdict compare_gathering(const Keys& keys, const Arrays& inputs, const Arrays& results);
Verdict compare_suppression(const Keys& keys, const Arrays& inputs, const Arrays& results);
Verdict compare_iou(const Keys& keys, const Arrays& inputs, const Arrays& results);

}  // namespace shapejit::detail::masks
