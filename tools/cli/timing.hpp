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

struct Effort {
  int calls, rounds;
};

// Of one call, where `graph` holds `effort.calls` of them.
double median_microseconds(const OwnedStream& stream, const Effort& effort, const Graph& graph);

// The slowest rank's figures. It is `ok` if every rank's result is right.
Timing time_plan(const Options& options, const Checker& checker, const std::string& plan);

}  // namespace shapejit::cli
