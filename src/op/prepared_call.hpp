// A checked call's problem and LaunchArgs, kept so that the next call with the same key only puts in its addresses.
#pragma once

#include "engine/bound_plan.hpp"
#include "op/call_key.hpp"

namespace shapejit::detail {

class PreparedCall {
 public:
  [[nodiscard]] bool serves(const CallKey& key) const { return key.equals(key_); }

  // While it is, another call that the host's allocator makes on this thread must leave it alone.
  [[nodiscard]] bool is_running() const { return is_running_; }

  // The call has passed its checks.
  void prepare(const CallView& call, const CallKey& key);

  // For a call that it serves. `target.agreement` is filled in.
  [[gnu::always_inline]] void run(const Declaration& declaration, const void* call, const CallKey& key,
                                  RunTarget& target) {
    const Running running(is_running_);
    if (reads_host_) prepare_again(declaration, call);
    for (const Relocation& each : relocations_) store(each, key.address(each.tensor));
    target.agreement = agreement_;
    const ReadSection reading;
    const ReadyPlan* ready = target.state.plans().plan_at(plan_, target.stream, reading);
    if (ready == nullptr || !bound_.is_bound_to(*ready)) [[unlikely]]
      bind(declaration, call, target, reading);
    const Memory workspace = bound_.take_workspace(target);
    for (const Relocation& each : into_workspace_) store(each, reinterpret_cast<std::uintptr_t>(workspace.get()));
    bound_.run(target);
  }

 private:
  // A word of the LaunchArgs that holds an address so far from a tensor's.
  struct Relocation {
    std::uint32_t word, tensor;
    std::uintptr_t distance;
  };

  struct Running {
    explicit Running(bool& of) : flag(of) { flag = true; }
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;
    ~Running() { flag = false; }
    bool& flag;
  };

  void store(const Relocation& at, std::uintptr_t base) { args_[at.word] = base + at.distance; }
  void find_relocations(const CallView& call);
  void prepare_again(const Declaration& declaration, const void* call);
  void bind(const Declaration& declaration, const void* call, const RunTarget& target, const ReadSection& reading);

  std::vector<std::uint64_t> key_;
  bool is_running_ = false;
  bool reads_host_ = false;  // so its LaunchArgs hold a tensor's contents
  std::uint32_t agreement_ = 0;
  std::vector<std::uintptr_t> args_;
  std::vector<Relocation> relocations_, into_workspace_;
  PlanCache::Ticket plan_;
  BoundPlan bound_;
  std::string problem_;
  std::int64_t temporary_bytes_ = 0;
};

}  // namespace shapejit::detail
