#include "peer/host_barrier.hpp"

#include <map>
#include <mutex>
#include <thread>

#include "core/interrupt.hpp"

namespace shapejit::detail {

std::shared_ptr<HostBarrier> HostBarrier::join(std::uint64_t name) {
  static std::mutex mutex;
  static std::map<std::uint64_t, std::weak_ptr<HostBarrier>> meetings;
  const std::lock_guard lock(mutex);
  std::erase_if(meetings, [](const auto& entry) { return entry.second.expired(); });
  auto meeting = meetings[name].lock();
  if (!meeting) meetings[name] = meeting = std::make_shared<HostBarrier>();
  return meeting;
}

std::optional<int> HostBarrier::meet(int rank, std::span<const int> members, Seconds timeout,
                                     const std::function<bool()>& moot) {
  constexpr std::chrono::microseconds kEagerFor{500};
  const auto arrivals = [this](int member) -> auto& { return counts_[static_cast<std::size_t>(member)].arrivals; };
  const std::uint64_t number = ++arrivals(rank);
  const auto start = std::chrono::steady_clock::now();
  for (const int member : members) {
    while (arrivals(member) < number && absent_ < 0 && !(moot && moot())) {
      const auto waited = std::chrono::steady_clock::now() - start;
      if (int none = -1; waited > timeout) absent_.compare_exchange_strong(none, member);
      if (waited < kEagerFor) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(kEagerFor / 10);
        Interruptible::poll();
      }
    }
  }
  const int absent = absent_;
  return absent < 0 ? std::nullopt : std::optional(absent);
}

}  // namespace shapejit::detail
