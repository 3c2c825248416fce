#pragma once

#include "engine/family.hpp"

namespace shapejit::detail::masks {

extern const Operator kSuppressOperator;
extern const Operator kGatherOperator;
extern const Operator kIouOperator;
extern const Family kSuppressFamily;
extern const Family kGatherFamily;
extern const Family kIouFamily;

}  // namespace shapejit::detail::masks
