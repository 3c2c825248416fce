// A convention as keys of a shape: a preset's name, and the rules that differ from it.
#pragma once

#include "op/keys.hpp"
#include "shapejit/rope_index.hpp"

namespace shapejit::detail::mrope {

RopeConvention read_convention(const Keys& keys);
Shape keys_of(const RopeConvention& rules);

}  // namespace shapejit::detail::mrope
