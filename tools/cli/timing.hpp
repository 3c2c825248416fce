// The device time of one candidate plan, as the median replay of a graph that rotates over copies of the operands.
#pragma once

#include "checker.hpp"

namespace shapejit::cli {

struct Timing {
  double first_call_ms = 0;
  double microseconds = 0;
  std::size_t bytes = 0;
  bool ok = true;
  std::string obstacle{};  // why a user's candidate cannot be compiled or launched
};

// The slowest rank's figures. It is `ok` if every rank's result is right.
Timing time_plan(const Options& options, const Checker& checker, const std::string& plan);

}  // namespace shapejit::cli
