#include "device/emulator/multiprocessor.hpp"

#include <sched.h>

#include <array>
#include <chrono>
#include <deque>

#include "core/interrupt.hpp"
#include "core/leaf_mutex.hpp"
#include "device/emulator/fiber.hpp"

namespace shapejit::detail::emulated {
namespace {

constexpr unsigned kWarpSize = 32;

enum class State : std::uint8_t { ready, paused, at_warp, at_block, done };

class Multiprocessor;

struct Lane : emulator::Thread {
  Lane(Multiprocessor& owner, unsigned number);

  Multiprocessor& multiprocessor;
  unsigned warp;
  State state = State::done;
  unsigned mask = 0;
  void* posted = nullptr;
  emulator::WarpFunction function = nullptr;
  Fiber fiber;
};

struct Warp {
  unsigned alive = 0;
  unsigned waiting = 0;
};

class Multiprocessor {
 public:
  bool run(const Block& block) {
    start(block);
    const unsigned warps = (threads_ + kWarpSize - 1) / kWarpSize;
    while (alive_ > 0) {
      bool moved = false;
      for (unsigned i = 0; i < warps; ++i) moved |= run_warp(block.reversed ? warps - 1 - i : i);
      const bool spinning = wake(State::paused);
      if (!moved && !spinning) return false;
      if (!spinning) continue;
      ::sched_yield();
      Interruptible::poll();
    }
    return true;
  }

  void run_thread(Lane& lane) {
    block_->run(&lane, block_->arguments);
    // Barriers do not wait for a thread that has ended.
    lane.state = State::done;
    --alive_;
    Warp& warp = warps_[lane.warp];
    warp.alive &= ~(1U << lane.lane);
    for (unsigned i = 0; i < kWarpSize && warp.waiting != 0; ++i) {
      if ((warp.waiting >> i & 1U) != 0) release_warp(*lanes_[lane.warp * kWarpSize + i]);
    }
    release_block();
  }

  int sync_block(Lane& lane, bool vote) {
    lane.state = State::at_block;
    ++at_block_;
    votes_ += vote ? 1 : 0;
    release_block();
    lane.fiber.leave();
    return last_votes_;
  }

  void across_warp(Lane& lane, unsigned mask, void* state, emulator::WarpFunction function) {
    lane.state = State::at_warp;
    lane.mask = mask | 1U << lane.lane;
    lane.posted = state;
    lane.function = function;
    warps_[lane.warp].waiting |= 1U << lane.lane;
    release_warp(lane);
    lane.fiber.leave();
  }

 private:
  void start(const Block& block);

  // A warp runs as far as it can before the next one starts, as far out of step as a GPU may be.
  bool run_warp(unsigned warp) {
    const unsigned first = warp * kWarpSize;
    const unsigned count = std::min(kWarpSize, threads_ - first);
    bool moved = false;
    for (bool again = true; again;) {
      again = false;
      for (unsigned i = 0; i < count; ++i) {
        Lane& lane = *lanes_[first + (block_->reversed ? count - 1 - i : i)];
        if (lane.state != State::ready) continue;
        lane.fiber.enter();
        moved = again = true;
      }
    }
    return moved;
  }

  void release_warp(const Lane& lane) {
    Warp& warp = warps_[lane.warp];
    const unsigned members = lane.mask & warp.alive;
    if ((warp.waiting & members) != members) return;
    const auto member = [&](unsigned i) {
      return (members >> i & 1U) != 0 ? lanes_[lane.warp * kWarpSize + i].get() : nullptr;
    };
    std::array<void*, kWarpSize> posted{};
    for (unsigned i = 0; i < kWarpSize; ++i) {
      if (member(i) == nullptr) continue;
      if (member(i)->mask != lane.mask || member(i)->function != lane.function) return;
      posted[i] = member(i)->posted;
    }
    lane.function(posted.data());
    warp.waiting &= ~members;
    for (unsigned i = 0; i < kWarpSize; ++i) {
      if (member(i) != nullptr) member(i)->state = State::ready;
    }
  }

  void release_block() {
    if (at_block_ == 0 || at_block_ != alive_) return;
    at_block_ = 0;
    last_votes_ = std::exchange(votes_, 0);
    wake(State::at_block);
  }

  bool wake(State from) {
    bool any = false;
    for (unsigned i = 0; i < threads_; ++i) {
      if (lanes_[i]->state != from) continue;
      lanes_[i]->state = State::ready;
      any = true;
    }
    return any;
  }

  const Block* block_ = nullptr;
  std::vector<std::unique_ptr<Lane>> lanes_;
  std::array<Warp, kWarpSize> warps_{};
  unsigned threads_ = 0, alive_ = 0, at_block_ = 0;
  int votes_ = 0, last_votes_ = 0;
};

Lane& lane_of(emulator::Thread* thread) { return *static_cast<Lane*>(thread); }

constexpr emulator::Runtime kRuntime{
    .sync_block = [](emulator::Thread* thread,
                     bool vote) { return lane_of(thread).multiprocessor.sync_block(lane_of(thread), vote); },
    .across_warp =
        [](emulator::Thread* thread, unsigned mask, void* state, emulator::WarpFunction function) {
          lane_of(thread).multiprocessor.across_warp(lane_of(thread), mask, state, function);
        },
    .pause =
        [](emulator::Thread* thread) {
          lane_of(thread).state = State::paused;
          lane_of(thread).fiber.leave();
        },
    .nanoseconds = []() -> unsigned long long {
      return static_cast<unsigned long long>(
          std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count());
    }};

Lane::Lane(Multiprocessor& owner, unsigned number)
    : Thread(), multiprocessor(owner), warp(number / kWarpSize), fiber([this] { multiprocessor.run_thread(*this); }) {
  lane = static_cast<int>(number % kWarpSize);
  runtime = &kRuntime;
}

void Multiprocessor::start(const Block& block) {
  block_ = &block;
  alive_ = threads_ = block.size.x * block.size.y * block.size.z;
  warps_ = {};
  while (lanes_.size() < threads_)
    lanes_.push_back(std::make_unique<Lane>(*this, static_cast<unsigned>(lanes_.size())));
  for (unsigned i = 0; i < threads_; ++i) {
    Lane& lane = *lanes_[i];
    lane.thread_index = {i % block.size.x, i / block.size.x % block.size.y, i / block.size.x / block.size.y};
    lane.block_index = block.index;
    lane.block_size = block.size;
    lane.grid_size = block.grid_size;
    lane.shared = block.shared;
    lane.state = State::ready;
    warps_[lane.warp].alive |= 1U << lane.lane;
  }
}

// Fresh stacks are a thousand times slower than used ones, so multiprocessors are kept for good.
struct Pool {
  std::deque<Multiprocessor> all;
  std::vector<Multiprocessor*> idle;
};

}  // namespace

bool run_block(const Block& block) {
  static constinit LeafMutex mutex;
  std::unique_lock lock(mutex);
  static Pool* const pool = new Pool;
  if (pool->idle.empty()) pool->idle.push_back(&pool->all.emplace_back());
  Multiprocessor* multiprocessor = pool->idle.back();
  pool->idle.pop_back();
  lock.unlock();
  // One that is stuck keeps its fibers in the middle of the kernel, and is not used again.
  if (!multiprocessor->run(block)) return false;
  lock.lock();
  pool->idle.push_back(multiprocessor);
  return true;
}

}  // namespace shapejit::detail::emulated
