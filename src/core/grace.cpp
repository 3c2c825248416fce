#include "core/grace.hpp"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/grow_only_list.hpp"

namespace shapejit::detail {
namespace {

struct alignas(64) Reader {
  std::atomic<std::uint64_t> since = 0;  // the era in which its outermost section began; 0 outside one
  std::atomic<bool> has_thread = true;
};

bool membarrier(int command) { return ::syscall(SYS_membarrier, command, 0, 0) == 0; }

// Registering takes milliseconds once a process has threads, so it is done when the library loads. Where a sandbox
// forbids it, readers order their own store.
const bool kWritersOrder = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);

constinit std::atomic<std::uint64_t> current_era = 1;
constinit thread_local Reader* own_reader = nullptr;

// Never destroyed: threads may outlive main().
GrowOnlyList<Reader>& all_readers() {
  static auto* const readers = new GrowOnlyList<Reader>;
  return *readers;
}

// A forked child lacks the threads that were reading.
void forget_other_threads() {
  all_readers().find([](Reader& reader) {
    if (&reader == own_reader) return false;
    reader.since = 0;
    reader.has_thread = false;
    return false;
  });
}

// Its destructor runs after those of the thread's own objects, which may still make calls.
const pthread_key_t kReaderKey = [] {
  all_readers();
  ::pthread_atfork(nullptr, nullptr, forget_other_threads);
  pthread_key_t key{};
  ::pthread_key_create(&key, [](void* reader) {
    own_reader = nullptr;
    static_cast<Reader*>(reader)->has_thread = false;
  });
  return key;
}();

[[gnu::cold, gnu::noinline]] Reader& enrol_thread() {
  own_reader = all_readers().find([](Reader& reader) { return !reader.has_thread.exchange(true); });
  if (own_reader == nullptr) own_reader = &all_readers().add();
  ::pthread_setspecific(kReaderKey, own_reader);
  return *own_reader;
}

}  // namespace

[[gnu::hot]] ReadSection::ReadSection()
    : since_((own_reader != nullptr ? *own_reader : enrol_thread()).since),
      outer_(since_.load(std::memory_order_relaxed)) {
  if (outer_ != 0) return;
  const std::uint64_t era = current_era.load(std::memory_order_acquire);
  kWritersOrder ? since_.store(era, std::memory_order_release) : since_.store(era);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

// After the barrier, each reader either shows that it is in a section, or will not find what was unlinked.
GracePeriod::GracePeriod() : era_(current_era++) {
  if (kWritersOrder) membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

bool GracePeriod::over() const {
  return all_readers().find([this](const Reader& reader) {
    const std::uint64_t since = reader.since;
    return since != 0 && since <= era_;
  }) == nullptr;
}

}  // namespace shapejit::detail
