#include "engine/engine_state.hpp"

#include "core/error.hpp"
#include "core/options.hpp"
#include "device/cuda/context.hpp"
#include "device/emulator/context.hpp"

namespace shapejit::detail {

EngineState::EngineState(const Options& options) : resources_{resolve_options(options)} {}

std::vector<PlanRecord> EngineState::plans() const {
  std::vector<PlanRecord> records;
  contexts_.find([&](ContextState& in_context) {
    in_context.plans().list(records);
    return false;
  });
  return records;
}

void EngineState::forget_plans(const Planner& planner) {
  contexts_.find([&](ContextState& in_context) {
    in_context.plans().forget(planner);
    return false;
  });
}

Device EngineState::current_device() const {
  return emulates() ? Device::host() : Device::cuda(cuda::current_device());
}

ContextState& EngineState::find_or_add_context(Device where) {
  if (emulates() && where.kind != Device::Kind::host) {
    reject("the emulator needs memory on the host, not on {}; move the tensors, or unset SHAPEJIT_DEVICE",
           to_string(where));
  }
  if (!emulates() && where.kind == Device::Kind::host) {
    reject(
        "kernels need memory on a GPU, not on the host; move the tensors, or run on the CPU with "
        "SHAPEJIT_DEVICE=emulator");
  }
  const cuda::ContextRef context = emulates() ? cuda::ContextRef{} : cuda::context_on(where.index);
  const auto matches = [&](const ContextState& in_context) { return in_context.context_id() == context.id; };
  if (ContextState* found = contexts_.find(matches)) return *found;

  const std::lock_guard lock(new_context_);
  if (ContextState* found = contexts_.find(matches)) return *found;
  return contexts_.add(emulates() ? emulated::make_context() : cuda::make_context(context), resources_);
}

}  // namespace shapejit::detail
