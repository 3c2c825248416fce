#include "device/emulator/signals.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>

#include "core/leaf_mutex.hpp"

namespace shapejit::detail::emulated {
namespace {

constexpr std::array kFaultSignals{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};

constinit LeafMutex handlers_mutex;
int handlers_holders = 0;
std::array<struct sigaction, kFaultSignals.size()> hosts_actions;
std::atomic<FaultHandlers::Catcher> fault_catcher;

void on_fault(int signal, siginfo_t* info, void* context) {
  const bool sent = info->si_code <= 0;  // by kill or raise
  if (!sent) fault_catcher.load()(*info);
  const struct sigaction& hosts = hosts_actions[std::ranges::find(kFaultSignals, signal) - kFaultSignals.begin()];
  if (hosts.sa_handler == SIG_IGN && sent) return;
  if (hosts.sa_handler == SIG_DFL || hosts.sa_handler == SIG_IGN) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  } else if ((hosts.sa_flags & SA_SIGINFO) != 0) {
    hosts.sa_sigaction(signal, info, context);
  } else {
    hosts.sa_handler(signal);
  }
}

class SignalStack {
 public:
  SignalStack() {
    constexpr std::size_t kBytes = std::size_t{64} << 10;
    if (stack_t present; ::sigaltstack(nullptr, &present) != 0 || (present.ss_flags & SS_DISABLE) == 0) return;
    memory_ = std::make_unique_for_overwrite<char[]>(kBytes);
    const stack_t stack{.ss_sp = memory_.get(), .ss_flags = 0, .ss_size = kBytes};
    ::sigaltstack(&stack, nullptr);
  }
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;

  ~SignalStack() {
    const stack_t none{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
    if (stack_t present; memory_ && ::sigaltstack(nullptr, &present) == 0 && present.ss_sp == memory_.get())
      ::sigaltstack(&none, nullptr);
  }

 private:
  std::unique_ptr<char[]> memory_;
};

}  // namespace

FaultHandlers::FaultHandlers(Catcher catcher) {
  const std::lock_guard lock(handlers_mutex);
  if (handlers_holders++ > 0) return;
  fault_catcher = catcher;
  struct sigaction ours{};
  ours.sa_sigaction = on_fault;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;  // a catcher never returns, so nothing would unblock the signal
  for (std::size_t i = 0; i < kFaultSignals.size(); ++i) {
    struct sigaction before{};
    ::sigaction(kFaultSignals[i], &ours, &before);
    if (before.sa_sigaction != on_fault) hosts_actions[i] = before;
  }
}

FaultHandlers::~FaultHandlers() {
  const std::lock_guard lock(handlers_mutex);
  if (--handlers_holders > 0) return;
  for (std::size_t i = 0; i < kFaultSignals.size(); ++i) {
    struct sigaction latest{};
    ::sigaction(kFaultSignals[i], &hosts_actions[i], &latest);
    if (latest.sa_sigaction != on_fault) ::sigaction(kFaultSignals[i], &latest, nullptr);  // the host's, set meanwhile
  }
}

void ensure_signal_stack() { static thread_local const SignalStack stack; }

}  // namespace shapejit::detail::emulated
