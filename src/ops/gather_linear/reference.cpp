#include <algorithm>
#include <cmath>

#include "op/comparison.hpp"
#include "ops/gather_linear/operator.hpp"

namespace shapejit::detail::linear {
namespace {

constexpr std::int64_t kMostProducts = std::int64_t{1} << 27;  // about a second

// The sum, and the size that it would have without cancellation.
std::pair<double, double> expected_at(std::int64_t row, std::int64_t column, const Array& x, const Array& weight,
                                      const Array* bias) {
  const std::int64_t shards = x.sizes()[0];
  const std::int64_t batch = x.sizes()[1];
  const std::int64_t width = x.sizes()[2];
  double sum = bias == nullptr ? 0 : bias->get(column);
  double squares = sum * sum;
  for (std::int64_t shard = 0; shard < shards; ++shard) {
    for (std::int64_t i = 0; i < width; ++i) {
      const double term = x.get((shard * batch + row) * width + i) * weight.get((column * shards + shard) * width + i);
      sum += term;
      squares += term * term;
    }
  }
  return {sum, std::sqrt(squares)};
}

}  // namespace

Verdict compare_with_reference(const Keys& /*keys*/, const Arrays& inputs, const Arrays& results) {
  const Array &out = results.at("out"), &x = inputs.at("x"), &weight = inputs.at("weight");
  const Array* bias = inputs.contains("bias") ? &inputs.at("bias") : nullptr;
  const std::int64_t total = out.elements();
  const std::int64_t columns = out.sizes()[1];
  const std::int64_t depth = std::max<std::int64_t>(weight.sizes()[1], 1);
  const std::int64_t step = coprime_step(1 + total / std::max<std::int64_t>(kMostProducts / depth, 1), columns);

  Verdict verdict{.total = total};
  RelativeError error(out.dtype());
  double spreads = 0;
  for (std::int64_t i = 0; i < total; i += step, ++verdict.checked) {
    const auto [sum, spread] = expected_at(i / columns, i % columns, x, weight, bias);
    if (error.add(out.get(i), sum)) spreads += std::pow(spread, 2);
  }
  verdict.error = error.value();

  // One rounding of the result, and f32's rounding along the sum.
  const double last_place = out.dtype() == DType::f32 ? 0x1p-24 : out.dtype() == DType::bf16 ? 0x1p-8 : 0x1p-11;
  verdict.tolerance = last_place + 0x1p-24 * (4 + std::sqrt(static_cast<double>(depth))) *
                                       std::max(1.0, std::sqrt(spreads / error.scale()));
  return verdict;
}

}  // namespace shapejit::detail::linear
