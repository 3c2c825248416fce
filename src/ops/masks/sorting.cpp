#include "core/error.hpp"
#include "ops/masks/operator.hpp"

namespace shapejit::detail::masks {

void check_sortable(const char* op, const Tensor& masks) {
  if (masks.sizes()[0] > kMostSorted)
    reject("{}: masks is {}, but the limit is 2^18 objects", op, to_string(masks.sizes()));
}

void add_sorting(Plan& plan, FieldOf<Sorting> sorting) {
  const CountField count = sorting / &Sorting::count;
  const SizeExpr word{.factor = sizeof(abi::u32)};
  plan.scratch.push_back({sorting / &Sorting::order, SizeExpr{.factor = sizeof(Sorted)}.times(count)});
  plan.scratch.push_back({sorting / &Sorting::places, word.times(count)});
  plan.scratch.push_back({sorting / &Sorting::cleared, word.times(sorting / &Sorting::cleared_words)});
  plan.steps.emplace_back(dependent_and_capped({.spec = built_in_spec("masks/sort", {}),
                                                .blocks = in_field(count, kWarps),
                                                .threads = kThreads,
                                                .arguments = {sorting}}));
}

}  // namespace shapejit::detail::masks
