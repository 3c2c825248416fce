#include "ops/collectives/reference.hpp"

#include "op/comparison.hpp"

namespace shapejit::detail::collectives {
namespace {

// `at(row, column)` is what `out` must hold.
template <class At>
Verdict compare_with(const Arrays& results, At at) {
  Arrays expected = results;
  Array& out = expected.at("out");
  for (std::int64_t i = 0; i < out.elements(); ++i) out.set(i, at(i / out.sizes()[1], i % out.sizes()[1]));
  return compare_exactly(results, expected);
}

}  // namespace

Verdict compare_gathered(const Keys& keys, const Arrays& inputs, const Arrays& results) {
  const Array& x = inputs.at("x");
  return compare_with(results, [&, rows = keys["B"], width = keys["H"]](std::int64_t row, std::int64_t column) {
    return x.get((column / width * rows + row) * width + column % width);
  });
}

Verdict compare_summed(const Keys& keys, const Arrays& inputs, const Arrays& results) {
  const Array& x = inputs.at("x");
  const std::int64_t shards = keys["R"], rows = keys["B"], width = keys["W"];
  const std::int64_t first = keys.ranks().rank * (width / keys.ranks().ranks);
  return compare_with(results, [&](std::int64_t row, std::int64_t column) {
    float sum = 0;
    for (std::int64_t r = 0; r < shards; ++r)
      sum += static_cast<float>(x.get((r * rows + row) * width + first + column));
    return sum;
  });
}

}  // namespace shapejit::detail::collectives
