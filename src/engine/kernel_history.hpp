// What an engine has compiled and read: counts of all of it, and records of the latest kernels.
#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <vector>

#include "shapejit/engine.hpp"

namespace shapejit::detail {

class KernelHistory {
 public:
  static constexpr std::size_t kMostRecords = 4096;

  // A kernel that is read again keeps its first record.
  void add(const KernelRecord& record) {
    const auto held = std::ranges::find(records_, record.key, &KernelRecord::key);
    if (held == records_.end()) {
      records_.push_back(record);
    } else if (record.origin == Origin::compiled) {
      *held = record;
    }
    if (records_.size() > kMostRecords) records_.pop_front();
    ++count_of(record.origin);
  }

  void take_back(Origin origin) { --count_of(origin); }

  [[nodiscard]] std::vector<KernelRecord> records() const { return {records_.begin(), records_.end()}; }
  [[nodiscard]] Stats stats() const { return stats_; }

 private:
  static constexpr std::array kCounts{&Stats::compiles, &Stats::disk_hits, &Stats::bundle_hits};  // by Origin
  std::uint64_t& count_of(Origin origin) { return stats_.*kCounts.at(static_cast<std::size_t>(origin)); }

  std::deque<KernelRecord> records_;  // in order of first use
  Stats stats_;
};

}  // namespace shapejit::detail
