// A ready plan with all its sizes worked out for one call's LaunchArgs, so that running it only launches.
#pragma once

#include "engine/context_state.hpp"

namespace shapejit::detail {

// Where a call's steps run.
struct RunTarget {
  ContextState& state;
  bool is_direct;  // its context is the calling thread's, and the stream does not capture
  GroupRank* group;
  std::uint32_t agreement;  // a hash of all that the ranks must agree on
  Stream stream;
};

// It points into the plan, the arguments and the group, and owns none of them. Only addresses may change in the
// arguments between runs.
class BoundPlan {
 public:
  // The workspace starts with `reserved` bytes that are the caller's.
  void bind(const ReadyPlan& ready, void* args, std::int64_t reserved, const RunTarget& target);

  [[nodiscard]] bool is_bound_to(const ReadyPlan& ready) const { return ready_ == &ready; }

  // Null if it needs none. It must be held until `run` has returned.
  [[nodiscard]] Memory take_workspace(const RunTarget& target) const {
    return workspace_bytes_ == 0 ? nullptr : allocate(target);
  }

  void run(const RunTarget& target);

 private:
  struct BoundStep {
    const Step* step;
    const Function* function;
    Launch launch;
    std::size_t first_argument;
    bool is_plain;  // one launch, with no exchange
  };

  void bind_custom(const CustomLaunch& custom, std::span<const Parameter> parameters, const RunTarget& target);
  [[nodiscard]] Memory allocate(const RunTarget& target) const;
  void run_steps(std::size_t begin, std::size_t end, const RunTarget& target);
  void run_special(const BoundStep& bound, const RunTarget& target);
  void run_with_extras(const RunTarget& target);
  void exchange(const KernelStep& step, const BoundStep& bound, const RunTarget& target);

  const ReadyPlan* ready_ = nullptr;
  void* args_ = nullptr;
  bool has_extras_ = false;
  std::int64_t workspace_bytes_ = 0;
  std::vector<BoundStep> steps_;
  std::vector<void*> arguments_;
  std::vector<std::int64_t> scratch_offsets_;
  abi::Flow flow_{};
};

}  // namespace shapejit::detail
