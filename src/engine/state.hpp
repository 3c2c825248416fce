// What stands behind the public Engine.
#pragma once

#include <atomic>
#include <mutex>

#include "core/grow_only_list.hpp"
#include "device/cuda/current.hpp"
#include "engine/group_state.hpp"
#include "engine/site.hpp"

namespace shapejit::detail {

class EngineState {
 public:
  explicit EngineState(const Options& options);

  [[nodiscard]] const Options& options() const { return resources_.options; }
  [[nodiscard]] bool emulates() const { return options().device == Backend::emulator; }
  [[nodiscard]] Device current_device() const;
  Resources& resources() { return resources_; }
  [[nodiscard]] std::vector<PlanRecord> plans() const;

  // The site of the caller's context, if that is on `device` and has been seen. Takes no lock.
  Site* current_site(Device device) {
    if (device.kind != Device::Kind::cuda || emulates()) return nullptr;
    const std::uint64_t id = cuda::current_context_id();
    Site* current = sites_.find([id](const Site& each) { return each.context_id() == id; });
    return current != nullptr && current->device() == device ? current : nullptr;
  }

  // The site of the caller's context if that is on `device`, else of the primary one.
  Site& site(Device device) {
    Site* current = current_site(device);
    return current != nullptr ? *current : find_or_add_site(device);
  }
  Site& site(const std::optional<Device>& device) { return site(device ? *device : current_device()); }

  std::atomic<std::uint64_t> generic_launches = 0;

 private:
  Site& find_or_add_site(Device where);

  Resources resources_;
  std::mutex new_site_;
  GrowOnlyList<Site> sites_;
};

}  // namespace shapejit::detail
