// What an engine keeps for one context: its loaded kernels, its ready plans, and the groups that live there.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/plan_cache.hpp"
#include "engine/stream_statuses.hpp"
#include "peer/membership.hpp"

namespace shapejit::detail {

class Site {
 public:
  Site(std::shared_ptr<Context> context, Resources& resources);

  [[nodiscard]] const std::shared_ptr<Context>& context() const { return loader_.context(); }

  [[nodiscard]] std::uint64_t context_id() const { return context()->properties().context_id; }
  [[nodiscard]] Device device() const { return context()->properties().info.device; }
  StreamStatuses& statuses() { return statuses_; }
  Loader& loader() { return loader_; }

  PlanCache& plans() { return plans_; }

  void add_group(const std::shared_ptr<Membership>& group);

  // Waits for `stream`, and throws if a group has failed there.
  void wait_for(Stream stream);

 private:
  Loader loader_;
  StreamStatuses statuses_;
  PlanCache plans_{loader_};
  std::mutex groups_mutex_;
  std::vector<std::weak_ptr<Membership>> groups_;
};

}  // namespace shapejit::detail
