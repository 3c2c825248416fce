// From a problem's candidates to one plan, and from that to its loaded kernels.
#pragma once

#include <algorithm>

#include "engine/loader.hpp"

namespace shapejit::detail {

// The kernel specs of its steps are dropped, since they hold whole templates.
struct ReadyPlan {
  Plan plan;
  std::vector<std::shared_ptr<const Function>> functions;  // by step; null for a library's
};

// A plan with what is known of its kernels.
struct PendingPlan {
  struct Part {
    std::size_t step;
    Program program;
    Stored kernel;  // null while it is missing
    std::shared_ptr<const Build> build{};
  };

  ReadyPlan ready;
  std::vector<Part> parts{};

  [[nodiscard]] bool stored() const {
    return std::ranges::all_of(parts, [](const Part& part) { return part.kernel != nullptr; });
  }
  [[nodiscard]] bool bundled() const {
    return stored() &&
           std::ranges::all_of(parts, [](const Part& part) { return part.kernel->record.origin == Origin::bundle; });
  }
};

// Finds what is stored of its kernels, and compiles nothing.
PendingPlan look_up(Loader& loader, const Plan& plan);

// The same for the candidate that the options name, or that has won a tuning, or the default.
PendingPlan choose(Loader& loader, const ProblemRef& problem, const std::vector<Plan>& candidates);

// The missing kernels compile side by side, and all are then loaded by the caller's thread.
ReadyPlan finish(Loader& loader, PendingPlan& pending);

}  // namespace shapejit::detail
