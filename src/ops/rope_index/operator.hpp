#pragma once

#include "engine/family.hpp"

namespace shapejit::detail::mrope {

extern const Operator kOperator;
extern const Family kFamily;

}  // namespace shapejit::detail::mrope
