#include "core/interrupt.hpp"

#include <utility>

namespace shapejit::detail {
namespace {

constexpr std::chrono::milliseconds kAskEvery{50};

thread_local Interruptible* innermost_wait = nullptr;

}  // namespace

Interruptible::Interruptible(const std::function<bool()>& interrupted, std::function<void()> stop)
    : interrupted_(interrupted), stop_(std::move(stop)) {
  if (interrupted_) outer_ = std::exchange(innermost_wait, this);
}

Interruptible::~Interruptible() {
  if (interrupted_) innermost_wait = outer_;
}

bool Interruptible::active() { return innermost_wait != nullptr && innermost_wait->stop_; }

void Interruptible::poll() {
  if (!active()) return;
  Interruptible& wait = *innermost_wait;
  const auto now = Clock::now();
  if (now < wait.next_question_) return;
  const bool just_begun = std::exchange(wait.next_question_, now + kAskEvery) == Clock::time_point();
  if (just_begun) return;
  // The host's answer may make calls of its own, which must not ask again.
  std::function<void()> stop = std::exchange(wait.stop_, nullptr);
  if (wait.interrupted_()) return stop();
  wait.stop_ = std::move(stop);
}

}  // namespace shapejit::detail
