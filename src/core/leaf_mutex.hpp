// A mutex that a forked child never finds locked, because fork() waits until no thread holds one.
#pragma once

#include <pthread.h>

#include <mutex>

namespace shapejit::detail {

// Its holder must not wait for a compile, nor hand one to the background.
class LeafMutex {
 public:
  void lock() {
    ::pthread_rwlock_rdlock(&all_leaves);
    mutex_.lock();
  }

  void unlock() {
    mutex_.unlock();
    ::pthread_rwlock_unlock(&all_leaves);
  }

  // For the fork handlers. The child's thread has another id, so it cannot unlock.
  static void before_fork() { ::pthread_rwlock_wrlock(&all_leaves); }
  static void after_fork(bool in_child) {
    in_child ? ::pthread_rwlock_init(&all_leaves, nullptr) : ::pthread_rwlock_unlock(&all_leaves);
  }

 private:
  // It prefers readers, so a holder may take a second mutex while a fork waits.
  static inline pthread_rwlock_t all_leaves = PTHREAD_RWLOCK_INITIALIZER;

  std::mutex mutex_;
};

}  // namespace shapejit::detail
