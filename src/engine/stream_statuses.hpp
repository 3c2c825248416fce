// Where kernels report bad input: one status for each thread that has launched such a kernel on a stream.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "common/abi.cuh"
#include "core/grow_only_list.hpp"
#include "core/leaf_mutex.hpp"
#include "device/context.hpp"
#include "plan/plan.hpp"

namespace shapejit::detail {

class StreamStatuses {
 public:
  explicit StreamStatuses(Context& context) : context_(context) {}

  // Allocates now what the next first launches would.
  void reserve();

  abi::StatusRef for_launch(Stream stream, bool captured, DescribeFault describe);

  // Throws, once, what a finished call of this thread on `stream` reported.
  void check_earlier_calls(Stream stream) {
    if (entries_.find([](const Entry& entry) { return entry.reported(); }) != nullptr) throw_own(stream, false);
  }

  // For after a wait for `stream`. The same, and for the calls that this thread captured, since a graph may be replayed
  // on any stream.
  void check_own(Stream stream) { throw_own(stream, true); }

  // The same, and then for other threads' calls. A thread that has verdicts of its own to collect leaves those of
  // threads that can still collect theirs, unless they are captured.
  void check_all(Stream stream);

 private:
  struct Entry {
    explicit Entry(std::shared_ptr<abi::Status> memory) : status(std::move(memory)) {}
    [[nodiscard]] bool reported() const {
      return std::atomic_ref(status->reporter).load(std::memory_order_acquire) != 0;
    }

    std::shared_ptr<abi::Status> status;

    std::atomic<std::uint64_t> open_to = 0;  // the thread whose next launch would change nothing below

    // Under the mutex.
    std::weak_ptr<const void> thread;
    Stream stream = nullptr;
    bool captured = false;
    bool awaited = true;  // the thread has waited for the stream since its last launch
    std::string taken;    // a fault that another thread has thrown, kept for when this one asks
  };

  [[gnu::cold]] void throw_own(Stream stream, bool waited);
  Entry& entry_for(Stream stream, bool captured);

  static constexpr std::size_t kPerBlock = 64;

  Context& context_;
  LeafMutex mutex_;
  std::shared_ptr<abi::Status> block_;
  std::size_t used_ = kPerBlock;
  GrowOnlyList<Entry> entries_;
};

}  // namespace shapejit::detail
