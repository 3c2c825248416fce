#include "device/emulator/multiprocessor.hpp"

#include <sched.h>

#include <chrono>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <deque>

#include "core/interrupt.hpp"
#include "core/leaf_mutex.hpp"
#include "core/text.hpp"
#include "device/emulator/barriers.hpp"
#include "device/emulator/checks.hpp"

namespace shapejit::detail::emulated {
namespace {

using emulator::Failure;
using emulator::Thread;
using State = Lane::State;

class Multiprocessor {
 public:
  std::optional<Stop> run(const Block& next) {
    start(next);
    const unsigned warps = (barriers.alive() + kWarpSize - 1) / kWarpSize;
    while (barriers.alive() > 0 && !block->grid->abandoned) {
      bool moved = false;
      for (unsigned i = 0; i < warps && failed_ == nullptr; ++i) moved |= run_warp(block->reversed ? warps - 1 - i : i);
      if (failed_ != nullptr) return stop();
      const bool spinning = barriers.wake(State::paused);
      if (!moved && !spinning) return Stop{};
      if (!spinning) continue;
      ::sched_yield();
      Interruptible::poll();
    }
    return std::nullopt;
  }

  // Ends the running thread. It may be in a signal's handler or at the end of its stack, so it only takes notes.
  void fail(Failure failure, const char* words) {
    failed_ = running;
    failure_ = failure;
    words_ = words;
    running->fiber.leave();
  }

  void fail(const siginfo_t& fault) {
    fault_ = fault;
    fail(Failure::fault, nullptr);
  }

  const Block* block = nullptr;
  Lane* running = nullptr;
  Barriers barriers;

 private:
  void start(const Block& next);

  // A warp runs as far as it can before the next one starts, as far out of step as a GPU may be.
  bool run_warp(unsigned warp) {
    const Barriers::Lanes lanes = barriers.lanes_of(warp);
    bool moved = false;
    for (bool again = true; again || barriers.release_converged(warp);) {
      again = false;
      for (std::size_t i = 0; i < lanes.size(); ++i) {
        Lane& lane = *lanes[block->reversed ? lanes.size() - 1 - i : i];
        if (lane.state != State::ready) continue;
        running = &lane;
        lane.fiber.enter();
        running = nullptr;
        if (failed_ != nullptr) return true;
        moved = again = true;
      }
    }
    return moved;
  }

  [[nodiscard]] Stop stop() const {
    Stop stop{.failure = failure_, .thread = failed_->thread_index};
    if (words_ != nullptr) {
      stop.words = words_;
    } else if (fault_.si_signo == SIGFPE) {
      stop.words = "divided an integer by zero";
    } else if (fault_.si_signo == SIGILL || fault_.si_signo == SIGTRAP) {
      stop.words = "trapped";
    } else if (fault_.si_code == SI_KERNEL) {  // x86 tells no address for these
      stop.words = "made a misaligned access of 16 bytes, or an illegal memory access at an address that cannot exist";
    } else if (failed_->fiber.is_beyond_stack(fault_.si_addr)) {
      stop.words = text("overflowed its stack of {} KiB", Fiber::kStackBytes >> 10);
    } else {
      stop.words = text("made an illegal memory access: the address is {}", fault_.si_addr);
      stop.address = fault_.si_addr;
    }
    return stop;
  }

  std::vector<std::unique_ptr<Lane>> lanes_;
  const Lane* failed_ = nullptr;
  Failure failure_{};
  const char* words_ = nullptr;
  siginfo_t fault_{};
};

// A block stays on its OS thread.
constinit thread_local Multiprocessor* here = nullptr;

Lane& lane_of(Thread* thread) { return *static_cast<Lane*>(thread); }

void wait_as(Thread* thread, State state) {
  lane_of(thread).state = state;
  lane_of(thread).fiber.leave();
}

void sync_grid(Thread* thread) {
  const std::uint64_t blocks = std::uint64_t{thread->grid_size.x} * thread->grid_size.y * thread->grid_size.z;
  Grid& grid = *here->block->grid;
  if (!grid.cooperative) here->fail(Failure::fault, "waits for its whole grid, which needs a cooperative launch");
  for (const std::uint64_t all = (grid.arrivals++ / blocks + 1) * blocks; grid.arrivals < all;)
    wait_as(thread, State::paused);
}

// The text is made first, so that a bad %s faults while no stream is locked.
[[gnu::format(printf, 1, 0)]] int print(const char* format, std::va_list arguments) {
  char* line = nullptr;
  const int length = ::vasprintf(&line, format, arguments);
  if (length < 0) return length;
  std::fwrite(line, 1, static_cast<std::size_t>(length), stdout);
  std::fflush(stdout);
  std::free(line);
  return length;
}

constexpr emulator::Runtime kRuntime{
    .sync_block =
        [](Thread* thread, bool vote) {
          Barriers& barriers = here->barriers;
          barriers.arrive_at_block(lane_of(thread), vote);
          lane_of(thread).fiber.leave();
          return barriers.last_votes();
        },
    .across_warp =
        [](Thread* thread, unsigned mask, void* state, emulator::WarpFunction function) {
          here->barriers.arrive_at_warp(lane_of(thread), mask, state, function);
          lane_of(thread).fiber.leave();
        },
    .across_threads =
        [](Thread* thread, unsigned first, unsigned count, void* state, emulator::GroupFunction function) {
          here->barriers.arrive_at_range(lane_of(thread), first, count, state, function);
          lane_of(thread).fiber.leave();
        },
    .converge =
        [](Thread* thread, unsigned place) {
          lane_of(thread).mask = place;
          wait_as(thread, State::converging);
          return lane_of(thread).mask;
        },
    .sync_grid = sync_grid,
    .pause = [](Thread* thread) { wait_as(thread, State::paused); },
    .nanoseconds = []() -> unsigned long long {
      return static_cast<unsigned long long>(
          std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count());
    },
    .print = print,
    .fail = [](Thread* /*thread*/, Failure failure, const char* words) { here->fail(failure, words); },
    .misaligned = on_misaligned,
    .misaligned_copy = on_misaligned_copy,
    .divided_by_zero = on_division_by_zero};

void Multiprocessor::start(const Block& next) {
  // A block that stopped has left its threads in the middle of the kernel.
  for (std::size_t i = 0; i < lanes_.size() && (barriers.alive() > 0 || failed_ != nullptr); ++i) {
    if (lanes_[i]->state != State::done || lanes_[i].get() == failed_) lanes_[i]->fiber.restart();
    lanes_[i]->state = State::done;
  }
  failed_ = nullptr;
  block = &next;
  const unsigned threads = next.size.x * next.size.y * next.size.z;
  while (lanes_.size() < threads) {
    lanes_.push_back(std::make_unique<Lane>(static_cast<unsigned>(lanes_.size()), [this](Lane& lane) {
      try {
        block->run(&lane, block->arguments);
        return barriers.end(lane);
      } catch (...) {  // NOLINT(bugprone-empty-catch): failing leaves the fiber, which a handler must not do
      }
      fail(Failure::fault, "threw an exception");
    }));
  }
  for (unsigned i = 0; i < threads; ++i) {
    Lane& lane = *lanes_[i];
    lane.thread_index = {i % next.size.x, i / next.size.x % next.size.y, i / next.size.x / next.size.y};
    lane.block_index = next.index;
    lane.block_size = next.size;
    lane.grid_size = next.grid_size;
    lane.idle_atomics = 0;
    lane.shared = next.shared;
    lane.runtime = &kRuntime;
    lane.state = State::ready;
  }
  barriers = Barriers(std::span(lanes_).first(threads));
}

// Fresh stacks are a thousand times slower than used ones, so multiprocessors are kept for good.
struct Pool {
  std::deque<Multiprocessor> all;
  std::vector<Multiprocessor*> idle;
};
constinit LeafMutex pool_mutex;
Pool* pool = nullptr;

Multiprocessor* borrow() {
  const std::lock_guard lock(pool_mutex);
  if (pool == nullptr) pool = new Pool;
  if (pool->idle.empty()) {
    pool->idle.reserve(pool->all.size() + 1);
    pool->idle.push_back(&pool->all.emplace_back());
  }
  here = pool->idle.back();
  pool->idle.pop_back();
  return here;
}

void give_back(Multiprocessor* multiprocessor) {
  const std::lock_guard lock(pool_mutex);
  here = nullptr;
  pool->idle.push_back(multiprocessor);
}

void catch_fault(const siginfo_t& fault) {
  if (here != nullptr && here->running != nullptr) here->fail(fault);
}

}  // namespace

Grid::Grid(bool is_cooperative) : handlers(catch_fault), cooperative(is_cooperative) {}

std::optional<Stop> run_block(const Block& block) {
  ensure_signal_stack();
  return std::unique_ptr<Multiprocessor, void (*)(Multiprocessor*)>(borrow(), give_back)->run(block);
}

}  // namespace shapejit::detail::emulated
