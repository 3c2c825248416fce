// Lets the host end a thread's wait for its peers, however deep in a backend that wait is.
#pragma once

#include <chrono>
#include <functional>

namespace shapejit::detail {

// While one lives, this thread's waits ask `interrupted` now and then. At the first yes they call `stop`, which must
// throw or make the wait end. With an empty `interrupted` it does nothing.
class Interruptible {
 public:
  Interruptible(const std::function<bool()>& interrupted, std::function<void()> stop);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

  // Whether a wait of this thread should poll, where it could block.
  static bool active();

  // For every round of a loop that waits.
  static void poll();

 private:
  using Clock = std::chrono::steady_clock;

  const std::function<bool()>& interrupted_;
  std::function<void()> stop_;
  Interruptible* outer_ = nullptr;
  Clock::time_point next_question_{};
};

}  // namespace shapejit::detail
