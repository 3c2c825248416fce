// What stands behind the public Engine.
#pragma once

#include <mutex>

#include "core/grow_only_list.hpp"
#include "device/cuda/current.hpp"
#include "engine/context_state.hpp"
#include "engine/operator_names.hpp"

namespace shapejit::detail {

class EngineState {
 public:
  explicit EngineState(const Options& options);

  [[nodiscard]] const Options& options() const { return resources_.options; }
  [[nodiscard]] bool emulates() const { return options().device == Backend::emulator; }
  [[nodiscard]] Device current_device() const;
  Resources& resources() { return resources_; }
  OperatorNames& operators() { return operators_; }
  [[nodiscard]] std::vector<PlanRecord> plans() const;
  void forget_plans(const Planner& planner);

  // The state of the caller's context, if that is on `device` and has been seen. Takes no lock.
  ContextState* current_context(Device device) {
    if (device.kind != Device::Kind::cuda || emulates()) return nullptr;
    const std::uint64_t id = cuda::current_context_id();
    ContextState* current = contexts_.find([id](const ContextState& each) { return each.context_id() == id; });
    return current != nullptr && current->device() == device ? current : nullptr;
  }

  // The state of the caller's context if that is on the device, else of the primary one.
  ContextState& context_state(const std::optional<Device>& given) {
    const Device device = given ? *given : current_device();
    ContextState* current = current_context(device);
    return current != nullptr ? *current : find_or_add_context(device);
  }

 private:
  ContextState& find_or_add_context(Device where);

  Resources resources_;
  OperatorNames operators_;
  std::mutex new_context_;
  GrowOnlyList<ContextState> contexts_;
};

}  // namespace shapejit::detail
