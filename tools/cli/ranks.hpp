// The ranks of a problem, which are threads of this process.
#pragma once

#include <functional>

#include "shapejit/shapejit.hpp"

namespace shapejit::cli {

struct Rank {
  int index;
  Group* group;  // null when alone
  OwnedStream stream;
};

class Ranks {
 public:
  Ranks(Engine& engine, int count, const Shape& shape);

  // Without `options` there is one rank, and no group.
  Ranks(Engine& engine, int count, const std::optional<GroupOptions>& options);

  // Runs `body` for all ranks at once, waits for them, and throws the first failure that is a rank's own.
  void together(const std::function<void(Rank&)>& body);

  std::vector<Rank>& all() { return ranks_; }

 private:
  std::vector<Group> groups_;
  std::vector<Rank> ranks_;
};

}  // namespace shapejit::cli
