// Lets the emulator survive a kernel's fault, and leaves all other signals to whoever had them.
#pragma once

#include <csignal>

namespace shapejit::detail::emulated {

// The handlers are installed only while some thread holds one of these, so that a host's own stay in charge otherwise.
class FaultHandlers {
 public:
  // Runs in the handler of the thread that faulted, on a stack of its own. It returns only if the fault is not its own.
  using Catcher = void (*)(const siginfo_t& fault);

  explicit FaultHandlers(Catcher catcher);
  FaultHandlers(const FaultHandlers&) = delete;
  FaultHandlers& operator=(const FaultHandlers&) = delete;
  ~FaultHandlers();
};

// Gives the calling thread a stack for signals, unless it has one. A stack overflow leaves no room on its own.
void ensure_signal_stack();

}  // namespace shapejit::detail::emulated
