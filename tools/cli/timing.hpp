// The device time of one candidate plan, as the median replay of a graph that rotates over copies of the operands.
#pragma once

#include "shapejit/shapejit.hpp"

namespace shapejit::cli {

struct Timing {
  double first_call_ms = 0;
  double microseconds = 0;
  std::size_t bytes = 0;
  bool ok = true;
};

// The slowest rank's figures. It is `ok` if every rank's result matches the host reference.
Timing time_plan(Options options, const ListedShape& problem, const Arrays& inputs, const std::string& plan);

}  // namespace shapejit::cli
