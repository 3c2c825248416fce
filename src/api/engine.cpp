#include "shapejit/engine.hpp"

#include <algorithm>

#include "api/parameters.hpp"
#include "core/nvtx.hpp"
#include "engine/engine_state.hpp"
#include "jit/specialise.hpp"

namespace shapejit {

Engine::Engine(const Options& options) : state_(std::make_shared<detail::EngineState>(options)) {
  detail::nvtx::attach();
}

UntypedKernel Engine::compile_untyped(const KernelSpec& spec, std::optional<Device> device) {
  detail::Loader& loader = state_->context_state(device).loader();
  const detail::Program program = loader.program_of(spec);
  // One that does not compile would spoil the list.
  const bool off = options().jit == Jit::off;
  if (off) state_->resources().trace.add(spec);
  auto function = loader.load(program);
  if (!off) state_->resources().trace.add(spec);
  return UntypedKernel(detail::LoadedKernel(std::move(function)));
}

detail::LoadedKernel Engine::load(const KernelSpec& spec, std::span<const std::uint32_t> parameters,
                                  std::optional<Device> device) {
  const UntypedKernel kernel = compile_untyped(spec, device);
  detail::check_signature(detail::safe_name(spec), kernel.parameter_codes(), parameters);
  return static_cast<const detail::LoadedKernel&>(kernel);
}

KernelRecord Engine::build(const KernelSpec& spec, std::string_view arch) {
  return state_->resources().store.get(detail::make_program(spec, detail::parse_arch(arch)))->record;
}

void Engine::check(Stream stream, std::optional<Device> device) {
  const detail::nvtx::Range range("check");
  detail::ContextState& in_context = state_->context_state(device);
  in_context.wait_for(stream);
  in_context.statuses().check_all(stream);
}

bool Engine::capturing(Stream stream, std::optional<Device> device) const {
  return state_->context_state(device).context()->capturing(stream);
}

std::shared_ptr<void> Engine::workspace(std::size_t bytes, Stream stream, std::optional<Device> device) {
  return state_->context_state(device).context()->allocate_workspace(std::max<std::size_t>(bytes, 1), stream);
}

Device Engine::current_device() const { return state_->current_device(); }

DeviceInfo Engine::device_info(std::optional<Device> device) const {
  return state_->context_state(device).context()->properties().info;
}

Stats Engine::stats() const {
  Stats stats = state_->resources().store.stats();
  stats.generic_launches = state_->resources().generic_launches;
  return stats;
}

std::vector<KernelRecord> Engine::kernels() const { return state_->resources().store.records(); }

std::vector<PlanRecord> Engine::plans() const { return state_->plans(); }

void Engine::wait_for_compiles() const { state_->resources().store.wait_for_background(); }

const Options& Engine::options() const { return state_->options(); }

}  // namespace shapejit
