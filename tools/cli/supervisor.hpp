// Runs ranks as child processes, and ends them all once one dies or none gets on. It must come before any use of CUDA.
#pragma once

#include <functional>

#include "gathering.hpp"

namespace shapejit::cli {

struct Outcome {
  bool reports;                        // rank 0 was one of this process's
  Json report;                         // the last that rank 0 posted; null if none
  std::optional<std::string> failure;  // why the ranks did not get to the end
};

// All of --ranks, or with --meet the one that the launcher means by this process.
Outcome supervise(const Request& request, Seconds timeout, const std::function<void(const Seat&)>& body);

// For `body`. `doing` is a phrase such as "compiling", which a failure then quotes.
void post_progress(const Seat& seat, const std::string& doing);
void post_report(const Seat& seat, const Json& report);

}  // namespace shapejit::cli
