#include <algorithm>
#include <future>
#include <mutex>
#include <numeric>

#include "core/error.hpp"
#include "peer/collective.hpp"
#include "peer/host_barrier.hpp"

namespace shapejit::detail {

void run_as_ranks(int size, Seconds timeout, const std::function<void(int, const AllGather&)>& body) {
  HostBarrier meeting;
  std::vector<int> ranks(static_cast<std::size_t>(size));
  std::iota(ranks.begin(), ranks.end(), 0);
  std::mutex mutex;
  std::vector<std::byte> board;

  const auto run_rank = [&](int rank) {
    const auto meet = [&] {
      if (const auto absent = meeting.meet(rank, ranks, timeout))
        fail(ErrorKind::peer, "Group: rank {} did not get ready within {} s", *absent, timeout.count());
    };
    body(rank, [&](std::span<const std::byte> mine, std::span<std::byte> all) {
      std::unique_lock lock(mutex);
      board.resize(all.size());
      std::ranges::copy(mine, board.begin() + rank * std::ssize(mine));
      lock.unlock();
      meet();
      std::ranges::copy(board, all.begin());
      meet();
    });
  };
  auto threads =
      mapped<std::future<void>>(ranks, [&](int rank) { return std::async(std::launch::async, run_rank, rank); });
  for (auto& thread : threads) thread.get();
}

}  // namespace shapejit::detail
