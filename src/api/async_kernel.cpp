#include "shapejit/async_kernel.hpp"

#include "api/parameters.hpp"
#include "engine/engine_state.hpp"

namespace shapejit::detail {

struct PendingKernel::State {
  Engine engine;  // keeps the loader
  Loader& loader;
  Program program;
  std::optional<std::vector<std::uint32_t>> parameters{};
  std::shared_ptr<const Build> build{};  // null if it is missing and jit is off
  LeafMutex mutex{};
  std::optional<LoadedKernel> kernel{};
  std::atomic<bool> loaded = false;
};

PendingKernel::PendingKernel(Engine& engine, const KernelSpec& spec,
                             std::optional<std::span<const std::uint32_t>> parameters, std::optional<Device> device) {
  Loader& loader = engine.state().context_state(device).loader();
  state_ = std::make_shared<State>(engine, loader, loader.program_of(spec));
  if (parameters) state_->parameters.emplace(parameters->begin(), parameters->end());
  Resources& resources = loader.resources();
  resources.trace.add(spec);
  const bool off = resources.options.jit == Jit::off;
  if (const Stored held = off ? resources.store.find(state_->program) : nullptr; !off || held) {
    state_->build = resources.store.get_later(state_->program);
  } else {
    loader.warn_once(loader.describe_miss(state_->program.label, "", {&state_->program, 1}) +
                     ". Its fallback serves it");
  }
}

const LoadedKernel& PendingKernel::wait() const {
  State& state = *state_;
  if (state.loaded.load(std::memory_order_acquire)) return *state.kernel;
  auto function = state.loader.load(state.program);
  if (state.parameters) check_signature(state.program.name, function->parameters(), *state.parameters);
  const std::lock_guard lock(state.mutex);
  if (!state.kernel) state.kernel.emplace(std::move(function));
  state.loaded.store(true, std::memory_order_release);
  return *state.kernel;
}

const LoadedKernel* PendingKernel::for_launch(std::optional<Stream> stream) const {
  const State& state = *state_;
  if (state.loaded.load(std::memory_order_acquire)) return &*state.kernel;
  if (!state.build) return nullptr;
  if (state.build->done()) return state.build->result ? &wait() : nullptr;
  if (!stream || !state.loader.context()->capturing(*stream)) return nullptr;
  try {
    return &wait();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::compile && error.kind() != ErrorKind::unavailable) throw;
    return nullptr;  // the build logs why
  }
}

}  // namespace shapejit::detail
