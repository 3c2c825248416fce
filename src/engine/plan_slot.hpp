// The plan that serves one problem in one context: the one that is wanted, or what stands in for it.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "engine/pending_plan.hpp"

namespace shapejit::detail {

class PlanSlot {
 public:
  // Loads a plan, which may compile. A stream that captures never gets a stand-in that could be avoided.
  PlanSlot(Loader& loader, const ProblemRef& problem, Stream stream);

  [[nodiscard]] bool serves(const ProblemRef& problem) const {
    return planner_ == problem.planner && problem_ == problem.bytes;
  }

  [[nodiscard]] const Planner& planner() const { return *planner_; }

  const ReadyPlan& plan(Stream stream) {
    const ReadyPlan* settled = settled_.load(std::memory_order_acquire);
    return settled != nullptr ? *settled : plan_while_compiling(stream);
  }

  [[nodiscard]] PlanRecord record() const;

 private:
  struct Successor {
    Loader& loader;
    PendingPlan pending;
    ReadyPlan ready{};
    std::mutex mutex{};
  };

  const ReadyPlan& plan_while_compiling(Stream stream);

  const Planner* planner_;
  std::string problem_;
  std::atomic<const ReadyPlan*> settled_ = &first_;
  ReadyPlan first_;
  std::unique_ptr<Successor> successor_;
};

}  // namespace shapejit::detail
