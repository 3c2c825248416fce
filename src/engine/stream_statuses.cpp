#include "engine/stream_statuses.hpp"

#include <bit>

#include "core/per_thread.hpp"
#include "core/serial.hpp"
#include "shapejit/error.hpp"

namespace shapejit::detail {
namespace {

// So many ended threads keep the statuses that nobody has asked about. After that, new threads take them over.
constexpr int kMostOrphans = 64;

// Unlike a thread's id, it is not given to a later thread, and it expires.
struct ThreadToken {
  std::shared_ptr<const void> held = std::make_shared<const char>();
};

bool is_this_thread(const std::weak_ptr<const void>& thread) {
  const auto& token = PerThread<ThreadToken>::get().held;
  return !thread.owner_before(token) && !token.owner_before(thread);
}

// Empty if nothing is reported. The status is then free for the next fault.
std::string take_fault(abi::Status& status) {
  const std::atomic_ref reporter(status.reporter);
  const abi::u64 describe = reporter.load(std::memory_order_acquire);
  if (describe == 0) return {};
  const auto details = std::bit_cast<FaultDetails>(status.detail);
  reporter.store(0, std::memory_order_release);
  return std::bit_cast<DescribeFault>(describe)(details);
}

}  // namespace

void StreamStatuses::reserve() {
  if (used_ < kPerBlock) return;
  block_ = std::static_pointer_cast<abi::Status>(context_.allocate_status(kPerBlock * sizeof(abi::Status)));
  used_ = 0;
}

[[gnu::noinline]] StreamStatuses::Entry& StreamStatuses::entry_for(Stream stream, bool captured) {
  Entry* entry = entries_.find([&](const Entry& each) {
    return each.stream == stream && each.captured == captured && is_this_thread(each.thread);
  });
  if (entry != nullptr) return *entry;
  int orphans = 0;
  entry = entries_.find([&](const Entry& each) {
    if (each.captured || each.reported()) return false;
    return each.awaited || (each.thread.expired() && ++orphans > kMostOrphans);
  });
  if (entry == nullptr) {
    reserve();
    entry = &entries_.add(std::shared_ptr<abi::Status>(block_, block_.get() + used_++));
  }
  entry->thread = PerThread<ThreadToken>::get().held;
  entry->stream = stream;
  entry->captured = captured;
  entry->taken.clear();
  return *entry;
}

[[gnu::hot]] abi::StatusRef StreamStatuses::for_launch(Stream stream, bool captured, DescribeFault describe) {
  static constinit thread_local std::uint64_t thread = 0;
  if (thread == 0) thread = next_serial();
  Entry* entry = entries_.find([&](const Entry& each) {
    return each.open_to.load(std::memory_order_relaxed) == thread && each.stream == stream && each.captured == captured;
  });
  if (entry == nullptr) {
    const std::lock_guard lock(mutex_);
    entry = &entry_for(stream, captured);
    entry->awaited = false;
    entry->taken.clear();
    entry->open_to = thread;
  }
  return {.status = entry->status.get(), .reporter = std::bit_cast<abi::u64>(describe)};
}

void StreamStatuses::throw_own(Stream stream, bool waited) {
  const std::lock_guard lock(mutex_);
  entries_.find([&](Entry& entry) {
    const bool asked_about = entry.stream == stream || (waited && entry.captured);
    if (!asked_about || !is_this_thread(entry.thread)) return false;
    std::string fault = take_fault(*entry.status);
    if (waited) {
      if (!entry.taken.empty()) fault = std::exchange(entry.taken, {});
      entry.awaited = true;
      entry.open_to = 0;
    }
    if (!fault.empty()) throw Error(ErrorKind::argument, fault);
    return false;
  });
}

void StreamStatuses::check_all(Stream stream) {
  std::unique_lock lock(mutex_);
  const bool collects_own = entries_.find([&](const Entry& entry) {
    return !entry.awaited && !entry.captured && entry.stream == stream && is_this_thread(entry.thread);
  }) != nullptr;
  lock.unlock();
  check_own(stream);
  lock.lock();
  entries_.find([&](Entry& entry) {
    if (!entry.captured && (entry.stream != stream || (collects_own && !entry.thread.expired()))) return false;
    const std::string fault = take_fault(*entry.status);
    if (fault.empty()) return false;
    if (!entry.captured) entry.taken = fault;
    entry.open_to = 0;
    throw Error(ErrorKind::argument, fault);
  });
}

}  // namespace shapejit::detail
