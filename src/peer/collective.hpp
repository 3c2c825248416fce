#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "shapejit/error.hpp"
#include "shapejit/group.hpp"

namespace shapejit::detail {

// A failure that every rank has heard of, so all can go on to try something else.
struct AgreedFailure : Error {
  using Error::Error;
};

// The host's collective, for rounds that every rank finishes even if its own share of the work fails.
class Collective {
 public:
  Collective(int rank, int size, const AllGather& all_gather) : rank_(rank), size_(size), all_gather_(all_gather) {}

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  // Returns what `work` returned on each rank. If it threw on any, throws that on all.
  template <class Work>
  auto round(Work work) const {
    using Result = decltype(work());
    static_assert(std::is_trivially_copyable_v<Result>);
    std::vector<Result> results(static_cast<std::size_t>(size_));
    gather(
        [&](std::span<std::byte> mine) {
          std::ranges::copy(std::bit_cast<std::array<std::byte, sizeof(Result)>>(work()), mine.begin());
        },
        std::as_writable_bytes(std::span(results)));
    return results;
  }

  // A round in which there is nothing to tell but success.
  template <class Work>
  void all_do(Work work) const {
    round([&] {
      work();
      return std::byte{};
    });
  }

 private:
  void gather(const std::function<void(std::span<std::byte>)>& work, std::span<std::byte> results) const;

  int rank_;
  int size_;
  const AllGather& all_gather_;
};

// Runs `body(rank, all_gather)` on a thread for each rank, waits for all, and throws the first failure.
void run_as_ranks(int size, Seconds timeout, const std::function<void(int, const AllGather&)>& body);

}  // namespace shapejit::detail
