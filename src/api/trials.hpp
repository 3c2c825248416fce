// What every way of tuning shares.
#pragma once

#include "shapejit/runtime.hpp"
#include "shapejit/tuning.hpp"

namespace shapejit::detail {

// The median replay of a graph of calls.
double microseconds_of(const Candidate& candidate, const OwnedStream& stream);

}  // namespace shapejit::detail
