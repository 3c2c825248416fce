#include "peer/watchdog.hpp"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "core/text.hpp"

namespace shapejit::detail {
namespace {

constexpr std::chrono::milliseconds kWatchEvery{10};
// Between a fault and the abort, so that this rank's header still reaches the others and theirs reach it.
constexpr std::chrono::milliseconds kGrace{100};
// NCCL's own ending may wait for peers, or for a graph. It then goes on in the background.
constexpr std::chrono::seconds kLongestEnding{5};

abi::u64 shared_word(abi::u64& word) { return std::atomic_ref(word).load(std::memory_order_acquire); }

}  // namespace

struct Watchdog::Watch : Watched {
  using Clock = std::chrono::steady_clock;

  // The ranks whose header has not come, for the open exchange or else for the next: NCCL may report a broken
  // connection before the device has got that far. It writes the headers with plain stores.
  [[nodiscard, gnu::no_sanitize_thread]] std::vector<std::string> silent_ranks() const {
    const auto awaited = static_cast<abi::u32>(shared_word(board->closed) + 1);
    std::vector<std::string> silent;
    for (int peer = 0; peer < size; ++peer) {
      const abi::u64 header = *static_cast<volatile abi::u64*>(&board->headers[peer]);
      if (peer != rank && header >> 32 != awaited) silent.push_back(std::to_string(peer));
    }
    return silent;
  }

  [[nodiscard]] std::string diagnose(const std::optional<std::string>& trouble) const {
    const std::vector<std::string> silent = silent_ranks();
    const std::string who = silent.empty()       ? "a rank"
                            : silent.size() == 1 ? "rank " + silent[0]
                                                 : "at least one of ranks " + join(silent, ", ");
    if (trouble) return text("{} cannot be reached; it is dead, or its group has failed ({})", who, *trouble);
    return text("{} did not {} a call within {} s; it is dead, is stuck, or needs a longer SHAPEJIT_TIMEOUT", who,
                silent.empty() ? "finish" : "make", timeout.count());
  }

  // The caller holds the mutex.
  void record(const std::optional<std::string>& trouble) {
    if (shared_word(board->fault) != 0) return;
    cause = diagnose(trouble);
    abi::u64 none = 0;
    std::atomic_ref(board->fault).compare_exchange_strong(none, abi::kFaultRelay);
  }

  // Returns once the group has failed or is no longer wanted.
  void follow() {
    std::unique_lock lock(mutex);
    abi::u64 watched = 0;
    Clock::time_point since;
    while (!wake.wait_for(lock, kWatchEvery, [&] { return stopping; }) && shared_word(board->fault) == 0) {
      const abi::u64 opened = shared_word(board->opened);
      if (shared_word(board->closed) >= opened) continue;
      if (std::exchange(watched, opened) != opened) since = Clock::now();
      const auto waited = Clock::now() - since;
      const auto trouble = waited > kGrace ? communicator->trouble() : std::nullopt;
      if (trouble || waited > timeout) record(trouble);
    }
  }

  void run() {
    follow();
    if (shared_word(board->fault) == 0) return communicator->finish();
    std::this_thread::sleep_for(kGrace);
    std::atomic_ref(board->aborting).store(1);
    communicator->abort();
  }

  std::mutex mutex{};
  std::condition_variable wake{};
  bool stopping = false;
  std::string cause{};
};

Watchdog::Watchdog(Watched watched) : watch_(new Watch{std::move(watched)}) {
  std::promise<void> ended;
  ended_ = ended.get_future();
  std::thread([watch = watch_, done = std::move(ended)]() mutable {
    std::exchange(watch, nullptr)->run();
    done.set_value();
  }).detach();
}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(watch_->mutex);
    watch_->stopping = true;
  }
  watch_->wake.notify_one();
  ended_.wait_for(kLongestEnding);
}

void Watchdog::set_timeout(Seconds timeout) {
  const std::lock_guard lock(watch_->mutex);
  watch_->timeout = timeout;
}

void Watchdog::give_up() {
  const std::lock_guard lock(watch_->mutex);
  watch_->record(watch_->communicator->trouble().value_or("NCCL took no more work"));
}

std::string Watchdog::cause() const {
  const std::lock_guard lock(watch_->mutex);
  return watch_->cause;
}

}  // namespace shapejit::detail
