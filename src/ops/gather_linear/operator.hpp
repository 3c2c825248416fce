#pragma once

#include "engine/family.hpp"

namespace shapejit::detail::linear {

extern const Operator kOperator;
extern const Family kFamily;

}  // namespace shapejit::detail::linear
