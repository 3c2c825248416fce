// A small shape for an operator, from its declaration alone.
#include <algorithm>

#include "core/error.hpp"
#include "core/numbers.hpp"
#include "op/declaration.hpp"
#include "shapejit/any_operator.hpp"

namespace shapejit {

Shape AnyOperator::sample_shape(int ranks) const {
  using namespace detail;
  constexpr std::int64_t kLeastSize = 16, kStepsOfEachRank = 32;
  if (ranks < 1) reject("{}: ranks is {}, but must be at least 1", name(), ranks);
  const Declaration& of = *declaration_;
  Shape shape;
  for (const Key& key : of.keys) {
    if (key.required || std::ranges::count(of.rest_keys, key.name) > 0)
      shape[key.name] = std::to_string(ceil_div(kLeastSize, std::int64_t{ranks}) * ranks);
  }
  if (!of.sequence.empty()) shape[of.sequence] = std::to_string(kStepsOfEachRank * ranks);
  for (std::size_t index = 0; index < of.slots.size(); ++index) {
    if (of.arguments()[index].has_rank_axis) shape[of.slots[index].axes[0].name] = std::to_string(ranks);
  }
  return shape;
}

}  // namespace shapejit
