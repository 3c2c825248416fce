// What an engine keeps for one context: its loaded kernels, its ready plans, and the groups that live there.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "engine/plan_cache.hpp"
#include "engine/stream_statuses.hpp"
#include "peer/group_rank.hpp"

namespace shapejit::detail {

class ContextState {
 public:
  ContextState(std::shared_ptr<Context> context, Resources& resources);

  [[nodiscard]] const std::shared_ptr<Context>& context() const { return loader_.context(); }

  [[nodiscard]] std::uint64_t context_id() const { return context_id_; }
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] std::uint64_t serial() const { return serial_; }
  StreamStatuses& statuses() { return statuses_; }
  Loader& loader() { return loader_; }

  PlanCache& plans() { return plans_; }

  void add_group(const std::shared_ptr<GroupRank>& group);

  // Waits for `stream`, and throws if a group has failed there.
  void wait_for(Stream stream);

 private:
  std::uint64_t serial_ = next_serial();
  std::uint64_t context_id_;  // this and the device are copies, which spare a warm call some cache lines
  Device device_;
  Loader loader_;
  StreamStatuses statuses_;
  PlanCache plans_{loader_};
  std::mutex groups_mutex_;
  std::vector<std::weak_ptr<GroupRank>> groups_;
};

}  // namespace shapejit::detail
