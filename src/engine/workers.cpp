#include "engine/workers.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include "core/error.hpp"
#include "core/leaf_mutex.hpp"

namespace shapejit::detail::workers {
namespace {

constexpr std::chrono::minutes kLongestExit{1};
constexpr int kNiceness = 10;
constexpr unsigned kMostThreads = 8;

struct Job {
  const void* owner;
  std::function<void()> work;
  OnFailure failed;

  void report(const char* reason) const noexcept {
    try {
      failed(reason);
    } catch (...) {  // NOLINT(bugprone-empty-catch): there is no memory even to say so
    }
  }

  void run() noexcept {
    try {
      work();
    } catch (const std::bad_alloc&) {
      report("the host is out of memory");
    } catch (const std::exception& error) {
      report(error.what());
    }
    work = nullptr;
    failed = nullptr;
  }
};

// Never destroyed: its threads wait on it until the process ends.
struct Pool {
  std::mutex mutex;
  std::condition_variable changed;
  std::list<Job> queue, running;  // a job moves between them without allocating
  bool started = false;
  int compiling = 0;
  std::atomic<int> forking = 0;
  std::atomic<bool> exiting = false;
  std::atomic<bool> orphaned = false;
};

Pool& pool() {
  static auto* const instance = new Pool;
  return *instance;
}

thread_local int nesting = 0;
thread_local bool is_exiting_thread = false;

void before_exit() {
  Pool& all = pool();
  std::unique_lock lock(all.mutex);
  if (all.exiting.exchange(true)) return;
  is_exiting_thread = true;
  all.changed.notify_all();
  all.changed.wait_for(lock, kLongestExit, [&] { return all.compiling == 0 || nesting > 0; });
}

// The mutex stays locked through the fork.
void before_fork() {
  Pool& all = pool();
  std::unique_lock lock(all.mutex);
  if (nesting == 0) {
    ++all.forking;
    all.changed.wait(lock, [&] { return all.compiling == 0; });
    --all.forking;
  }
  LeafMutex::before_fork();
  std::ignore = lock.release();
}

void after_fork_in_parent() {
  LeafMutex::after_fork(false);
  pool().changed.notify_all();
  pool().mutex.unlock();
}

void after_fork_in_child() {
  LeafMutex::after_fork(true);
  Pool& all = pool();
  new (&all.changed) std::condition_variable;  // the old one counts waiters that are gone
  all.started = false;
  all.forking = 0;
  all.orphaned = !all.queue.empty();
  all.mutex.unlock();
}

// NVRTC registers its own exit handlers as it goes, and the latest run first. A thread's own objects are destroyed
// before any of them, and the main thread's only at exit.
void watch_main_thread() {
  struct Watch {
    ~Watch() { before_exit(); }
  };
  static thread_local const bool is_main = ::syscall(SYS_gettid) == ::getpid();
  if (!is_main) return;
  [[maybe_unused]] static thread_local const Watch watch;
}

[[maybe_unused]] const bool kWatching = [] {
  watch_main_thread();
  return ::pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
}();

void leave(Pool& all) {
  // For an exit from another thread. After the first compiles, most of NVRTC's handlers are older than this one.
  static int registered = 0;
  if (registered < 16 && !all.exiting && std::atexit(before_exit) == 0) ++registered;
  --all.compiling;
  all.changed.notify_all();
}

void serve() {
  ::pthread_setname_np(::pthread_self(), "shapejit");
  std::ignore = ::nice(kNiceness);
  nesting = 1;
  Pool& all = pool();
  std::unique_lock lock(all.mutex);
  for (;;) {
    all.changed.wait(lock, [&] { return !all.queue.empty() && all.forking == 0 && !all.exiting; });
    const auto entry = all.queue.begin();
    all.running.splice(all.running.end(), all.queue, entry);
    ++all.compiling;
    lock.unlock();
    entry->run();
    lock.lock();
    all.running.erase(entry);
    leave(all);
  }
}

bool has_job(const std::list<Job>& jobs, const void* owner) {
  return std::ranges::find(jobs, owner, &Job::owner) != jobs.end();
}

// False if the system has no thread, or no memory for one.
bool start_thread(void (*work)()) {
  try {
    std::thread(work).detach();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

// A caller starts one thread, and that the rest: once a worker is opening NVRTC, starting one takes milliseconds.
// If none starts, the waiting jobs fail, with the lock released meanwhile, and the next job tries again.
void start_threads(Pool& all, std::unique_lock<std::mutex>& lock) {
  all.orphaned = false;
  if (all.started || all.exiting || all.queue.empty()) return;
  all.started = start_thread([] {
    const unsigned wanted = std::min(std::thread::hardware_concurrency() / 2, kMostThreads);
    for (unsigned threads = 1; threads < wanted && start_thread(serve);) ++threads;
    serve();
  });
  if (all.started) return;
  std::list<Job> abandoned = std::exchange(all.queue, {});
  lock.unlock();
  for (const Job& job : abandoned)
    job.report("no thread could be started for it; raise the limit on threads or on memory");
  abandoned.clear();
  lock.lock();
}

}  // namespace

Compiling::Compiling() {
  if (nesting == 0) {
    watch_main_thread();
    Pool& all = pool();
    std::unique_lock lock(all.mutex);
    all.changed.wait(lock, [&] { return all.forking == 0; });
    if (all.exiting && !is_exiting_thread)
      fail(ErrorKind::unavailable, "the process is exiting, so nothing is compiled");
    ++all.compiling;
  }
  ++nesting;
}

Compiling::~Compiling() {
  if (--nesting > 0) return;
  const std::lock_guard lock(pool().mutex);
  leave(pool());
}

bool holding_up() { return pool().forking > 0 || (pool().exiting && !is_exiting_thread); }

void submit(const void* owner, std::function<void()> job, OnFailure failed) {
  watch_main_thread();
  Pool& all = pool();
  std::unique_lock lock(all.mutex);
  all.queue.push_back({.owner = owner, .work = std::move(job), .failed = std::move(failed)});
  start_threads(all, lock);
  all.changed.notify_all();
}

void revive() {
  if (!pool().orphaned) return;
  std::unique_lock lock(pool().mutex);
  start_threads(pool(), lock);
}

void wait_for(const void* owner) {
  Pool& all = pool();
  std::unique_lock lock(all.mutex);
  start_threads(all, lock);
  all.changed.wait(lock, [&] { return all.exiting || (!has_job(all.running, owner) && !has_job(all.queue, owner)); });
}

void cancel(const void* owner) {
  Pool& all = pool();
  std::unique_lock lock(all.mutex);
  all.changed.wait(lock, [&] {
    std::erase_if(all.queue, [owner](const Job& job) { return job.owner == owner; });
    return !has_job(all.running, owner);
  });
}

}  // namespace shapejit::detail::workers
