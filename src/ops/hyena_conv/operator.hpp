#pragma once

#include "engine/family.hpp"

namespace shapejit::detail::hyena {

extern const Operator kOperator;
extern const Family kFamily;

}  // namespace shapejit::detail::hyena
