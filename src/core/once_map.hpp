#pragma once

#include <unistd.h>

#include <future>
#include <map>
#include <string>

#include "core/leaf_mutex.hpp"

namespace shapejit::detail {

// Of the threads that ask for one key at a time, one makes the value and the rest wait for it; other keys are not held
// up. The value, or a failure, reaches those that wait, and is then forgotten.
template <class Value>
class OnceMap {
 public:
  template <class Make>
  Value get(const std::string& key, Make make) {
    std::promise<Value> promise;
    std::unique_lock lock(mutex_);
    Entry& entry = entries_[key];
    // A forked child lacks the thread that was making it.
    const bool first = entry.process != ::getpid();
    if (first) entry = {.future = promise.get_future().share(), .process = ::getpid()};
    const std::shared_future<Value> future = entry.future;
    lock.unlock();
    if (first) {
      try {
        promise.set_value(make());
      } catch (...) {
        promise.set_exception(std::current_exception());
      }
      const std::lock_guard again(mutex_);
      entries_.erase(key);
    }
    return future.get();
  }

 private:
  struct Entry {
    std::shared_future<Value> future;
    pid_t process = 0;
  };

  LeafMutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace shapejit::detail
