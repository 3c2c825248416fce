#include "ranks.hpp"

#include <future>

namespace shapejit::cli {

Ranks::Ranks(Engine& engine, int count, const Shape& shape)
    : Ranks(engine, count, count > 1 ? std::optional(group_options_of(shape)) : std::nullopt) {}

Ranks::Ranks(Engine& engine, int count, const std::optional<GroupOptions>& options) {
  if (options) groups_ = Group::threads(engine, count, *options);
  for (int rank = 0; rank < count; ++rank) {
    ranks_.push_back({.index = rank,
                      .group = options ? &groups_[static_cast<std::size_t>(rank)] : nullptr,
                      .stream = OwnedStream(engine)});
  }
}

void Ranks::together(const std::function<void(Rank&)>& body) {
  std::vector<std::future<void>> threads;
  threads.reserve(ranks_.size());
  for (Rank& rank : ranks_) threads.push_back(std::async(std::launch::async, body, std::ref(rank)));
  std::exception_ptr echo;
  for (auto& thread : threads) {
    try {
      thread.get();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::peer) throw;
      echo = std::current_exception();
    }
  }
  if (echo) std::rethrow_exception(echo);
}

}  // namespace shapejit::cli
