// Remembers the latest keys only, so that "once for each" costs a long-running process a fixed amount of memory.
#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <string_view>
#include <unordered_set>

#include "core/hash.hpp"
#include "core/leaf_mutex.hpp"

namespace shapejit::detail {

class RecentKeys {
 public:
  static constexpr std::size_t kMost = 4096;

  // False if it is among them already.
  bool add(std::string_view key) {
    const std::uint64_t hash = hash64(key);
    const std::lock_guard lock(mutex_);
    if (held_.contains(hash)) return false;
    order_.push_back(hash);
    held_.insert(hash);
    if (order_.size() > kMost) {
      held_.erase(order_.front());
      order_.pop_front();
    }
    return true;
  }

 private:
  LeafMutex mutex_;
  std::unordered_set<std::uint64_t> held_;
  std::deque<std::uint64_t> order_;
};

}  // namespace shapejit::detail
