#include "peer/collective.hpp"

#include <cstring>
#include <future>
#include <mutex>
#include <numeric>

#include "core/error.hpp"
#include "peer/host_barrier.hpp"

namespace shapejit::detail {
namespace {

// Comes before each rank's result in every round.
struct StepReport {
  int rank_plus_one;  // never zero, which is what a collective that did nothing leaves
  int size;
  bool failed;
  ErrorKind kind;
  std::array<char, 502> message;
};

}  // namespace

void Collective::gather(const std::function<void(std::span<std::byte>)>& work, std::span<std::byte> results) const {
  const auto ranks = static_cast<std::size_t>(size_);
  const std::size_t result_bytes = results.size() / ranks;
  std::vector<std::byte> mine(sizeof(StepReport) + result_bytes);
  StepReport outcome{
      .rank_plus_one = rank_ + 1, .size = size_, .failed = false, .kind = ErrorKind::device, .message = {}};
  try {
    work(std::span(mine).subspan(sizeof(StepReport)));
  } catch (const std::exception& error) {
    outcome.failed = true;
    if (const auto* ours = dynamic_cast<const Error*>(&error)) outcome.kind = ours->kind();
    std::string_view(error.what()).copy(outcome.message.data(), outcome.message.size() - 1);
  }
  std::memcpy(mine.data(), &outcome, sizeof(outcome));

  std::vector<std::byte> all(mine.size() * ranks);
  all_gather_(mine, all);
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    const std::byte* theirs = &all[rank * mine.size()];
    std::memcpy(&outcome, theirs, sizeof(outcome));
    if (std::cmp_not_equal(outcome.rank_plus_one, rank + 1) || outcome.size != size_) {
      reject(
          "Group: entry {} of the all-gather is not from rank {} of {}; check each rank's number, the size, and the "
          "order of entries",
          rank, rank, size_);
    }
    if (outcome.failed) throw AgreedFailure(outcome.kind, text("Group: on rank {}, {}", rank, outcome.message.data()));
    std::memcpy(&results[rank * result_bytes], theirs + sizeof(StepReport), result_bytes);
  }
}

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
