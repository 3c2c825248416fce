#include "engine/context_state.hpp"

namespace shapejit::detail {

// What a first call would otherwise wait for is made now, if calls must not stall.
ContextState::ContextState(std::shared_ptr<Context> context, Resources& resources)
    : context_id_(context->properties().context_id),
      device_(context->properties().info.device),
      loader_(std::move(context), resources),
      statuses_(*loader_.context()) {
  if (resources.options.jit != Jit::background) return;
  statuses_.reserve();
  if (!resources.options.allocator) loader_.context()->reserve_workspace();
}

void ContextState::add_group(const std::shared_ptr<GroupRank>& group) {
  const std::lock_guard lock(groups_mutex_);
  std::erase_if(groups_, [](const auto& held) { return held.expired(); });
  groups_.push_back(group);
}

void ContextState::wait_for(Stream stream) {
  std::unique_lock lock(groups_mutex_);
  const auto held = groups_;
  lock.unlock();
  std::vector<std::shared_ptr<GroupRank>> groups;
  for (const auto& each : held) {
    if (auto group = each.lock(); group && group->may_run_on(stream)) groups.push_back(std::move(group));
  }
  if (groups.empty()) return context()->synchronize(stream);
  const Interruptible waits(loader_.resources().options.interrupted, [&] {
    for (const auto& group : groups) group->interrupt();
  });
  context()->synchronize(stream);
  for (const auto& group : groups) group->check_unreported();
}

}  // namespace shapejit::detail
