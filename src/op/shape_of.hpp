#pragma once

#include "op/call_view.hpp"

namespace shapejit::detail {

// The line of a shape list that has a checked call's plans.
ListedShape shape_of(const CallView& call);

}  // namespace shapejit::detail
