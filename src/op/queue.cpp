// The warm path. Each thread remembers the calls that it has prepared, so it shares nothing and takes no lock.

#include "core/error.hpp"
#include "core/nvtx.hpp"
#include "core/per_thread.hpp"
#include "engine/engine_state.hpp"
#include "op/prepared_call.hpp"

namespace shapejit::detail {
namespace {

// A key may be in either place of its pair, the more recently prepared first.
struct RecentCalls {
  static constexpr int kPairBits = 8;

  using Pair = std::array<std::unique_ptr<PreparedCall>, 2>;

  Pair& pair_of(const CallKey& key) { return pairs[key.hash() >> (64 - kPairBits)]; }

  std::array<Pair, 1U << kPairBits> pairs;
};

[[gnu::noinline]] void prepare_and_run(const Declaration& declaration, const void* call, const CallKey& key,
                                       RecentCalls::Pair& pair, RunTarget& target) {
  const CallView view = view_of(declaration, call);
  check_call(view);
  if (target.group != nullptr) {
    const Properties& made_in = target.group->context().properties();
    if (made_in.info.device != target.state.device() || made_in.context_id != target.state.context_id()) {
      reject("the tensors are on {}, but the group was made on {} or in another context; make one for this device",
             to_string(target.state.device()), to_string(made_in.info.device));
    }
  }
  std::unique_ptr<PreparedCall> spare;
  const bool has_room = !pair[1] || !pair[1]->is_running();
  if (has_room) std::swap(pair[0], pair[1]);
  std::unique_ptr<PreparedCall>& place = has_room ? pair[0] : spare;
  if (!place) place = std::make_unique<PreparedCall>();
  place->prepare(view, key);
  place->run(declaration, call, key, target);
}

// A call that is wrong is told so, even if its device cannot be used either.
[[gnu::noinline]] ContextState& other_context(const Declaration& declaration, Engine& engine, const void* call,
                                              Device device) {
  try {
    return engine.state().context_state(device);
  } catch (const Error&) {
    check_call(view_of(declaration, call));
    throw;
  }
}

[[gnu::noinline]] void await_verdict(const RunTarget& target) {
  if (target.state.context()->capturing(target.stream)) return;
  const nvtx::Range range("check");
  target.state.wait_for(target.stream);
  target.state.statuses().check_own(target.stream);
}

[[gnu::always_inline]] inline void find_and_run(const Declaration& declaration, Engine& engine, const void* call,
                                                Stream stream, Group* group) {
  const auto* fields = static_cast<const std::byte*>(call);
  const Device device = reinterpret_cast<const Tensor*>(fields + declaration.probes[0].offset)->device();
  ContextState* const current = engine.state().current_context(device);
  RunTarget target{.state = current != nullptr ? *current : other_context(declaration, engine, call, device),
                   .is_direct = current != nullptr && !cuda::may_capture(stream),
                   .group = group != nullptr ? &group->state() : nullptr,
                   .agreement = 0,
                   .stream = stream};
  if (target.group != nullptr) target.group->check();
  target.state.statuses().check_earlier_calls(stream);

  const CallKey key(declaration, call, target.state.serial(), target.group != nullptr ? target.group->serial() : 0);
  RecentCalls::Pair& pair = PerThread<RecentCalls>::get().pair_of(key);
  PreparedCall* found = nullptr;
  for (const auto& each : pair) {
    if (found == nullptr && each && each->serves(key) && !each->is_running()) found = each.get();
  }
  found != nullptr ? found->run(declaration, call, key, target) : prepare_and_run(declaration, call, key, pair, target);

  const auto& waits_if = declaration.signature.waits_if;
  if (waits_if && *reinterpret_cast<const bool*>(fields + declaration.probes[*waits_if].offset)) await_verdict(target);
}

[[gnu::cold, gnu::noinline]] void run_profiled(const Declaration& declaration, Engine& engine, const void* call,
                                               Stream stream, Group* group) {
  const nvtx::Range range(declaration.name());
  find_and_run(declaration, engine, call, stream, group);
}

}  // namespace

[[gnu::hot]] void queue(const Declaration& declaration, Engine& engine, const void* call, Stream stream) {
  Group* const group = group_in(declaration, call);
  try {
    if (nvtx::listening.load(std::memory_order_relaxed)) return run_profiled(declaration, engine, call, stream, group);
    find_and_run(declaration, engine, call, stream, group);
  } catch (...) {
    if (group != nullptr) group->refuse(stream);
    throw;
  }
}

}  // namespace shapejit::detail
