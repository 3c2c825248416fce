// A barrier on the host for the ranks of a group that are threads of one process and share a context.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "common/abi.cuh"
#include "shapejit/options.hpp"

namespace shapejit::detail {

class HostBarrier {
 public:
  // The one meeting of this process that has this name.
  static std::shared_ptr<HostBarrier> join(std::uint64_t name);

  // Waits for `members`, unless it is or becomes `moot`. Returns one that did not come, to this meeting or to an
  // earlier one.
  std::optional<int> meet(int rank, std::span<const int> members, Seconds timeout,
                          const std::function<bool()>& moot = {});

 private:
  struct alignas(64) Count {
    std::atomic<std::uint64_t> arrivals = 0;
  };

  std::array<Count, abi::kMaxRanks> counts_;
  std::atomic<int> absent_ = -1;
};

}  // namespace shapejit::detail
