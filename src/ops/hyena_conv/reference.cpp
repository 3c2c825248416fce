#include "ops/hyena_conv/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "op/comparison.hpp"

namespace shapejit::detail::hyena {
namespace {

constexpr std::int64_t kMostProducts = std::int64_t{1} << 29;  // about a second
constexpr std::int64_t kMostChecked = std::int64_t{1} << 22;
constexpr std::int64_t kMostRowSamples = std::int64_t{1} << 23;

// One channel of one batch row.
class Sequence {
 public:
  Sequence(const Arrays& inputs, std::int64_t row, bool flip_taps)
      : x1_(inputs.at("x1")), first_(row * x1_.sizes()[2]) {
    const Array &x2 = inputs.at("x2"), &v = inputs.at("v"), &h = inputs.at("h");
    const std::int64_t channel = row % x1_.sizes()[1];
    const std::int64_t filter = channel / (x1_.sizes()[1] / h.sizes()[0]);
    const std::int64_t taps = h.sizes()[1];
    Array rounded(x1_.dtype(), {1});
    for (std::int64_t t = 0; t < x1_.sizes()[2]; ++t) {
      const double product = x2.get(first_ + t) * v.get(first_ + t);
      rounded.set(0, product);
      signal_.push_back(x1_.dtype() == DType::f16 && std::isinf(rounded.get(0)) ? product : rounded.get(0));
      if (t < taps) taps_.push_back(h.get(filter * taps + (flip_taps ? taps - 1 - t : t)));
    }
    if (inputs.contains("bias")) bias_ = inputs.at("bias").get(channel);
  }

  // A transform spreads what is not finite over the whole sequence, and a window does not. Either is right.
  [[nodiscard]] bool finite() const {
    return std::isfinite(std::reduce(signal_.begin(), signal_.end()) + std::reduce(taps_.begin(), taps_.end()) + bias_);
  }

  [[nodiscard]] double at(std::int64_t time) const {
    const auto newest = std::make_reverse_iterator(signal_.begin() + time + 1);
    const auto reached = taps_.begin() + std::min(std::ssize(taps_), time + 1);
    return x1_.get(first_ + time) * std::inner_product(taps_.begin(), reached, newest, bias_ * *newest);
  }

 private:
  const Array& x1_;
  std::int64_t first_;
  std::vector<double> signal_, taps_;
  double bias_ = 0;
};

// The least step that visits at most about `most` of `count` things, and shares no factor with `count`.
std::int64_t step_for(std::int64_t count, std::int64_t most) {
  return coprime_step(1 + (count - 1) / std::max<std::int64_t>(most, 1), count);
}

}  // namespace

Verdict compare_with_reference(const Keys& keys, const Arrays& inputs, const Arrays& results) {
  const Array& out = results.at("out");
  const std::vector<std::int64_t> times = keys.positions();
  Verdict verdict{.total = out.elements()};
  if (verdict.total == 0) return verdict;
  const Dims& sizes = inputs.at("x1").sizes();
  const std::int64_t rows = sizes[0] * sizes[1];
  const std::int64_t length = std::ssize(times);
  const std::int64_t most =
      std::min(kMostProducts / std::clamp<std::int64_t>(inputs.at("h").sizes()[1], 1, sizes[2]), kMostChecked);
  const std::int64_t row_step = step_for(rows, kMostRowSamples / sizes[2]);
  const std::int64_t time_step = step_for(length, most / ((rows - 1) / row_step + 1));

  RelativeError error(out.dtype());
  for (std::int64_t row = 0; row < rows; row += row_step) {
    const Sequence sequence(inputs, row, keys.flag("flip_taps"));
    if (!sequence.finite()) continue;
    for (std::int64_t i = row % time_step; i < length; i += time_step, ++verdict.checked) {
      const double got = out.get((row / sizes[1] * length + i) * sizes[1] + row % sizes[1]);
      error.add(got, sequence.at(times[static_cast<std::size_t>(i)]));
    }
  }
  verdict.error = error.value();
  verdict.tolerance = tolerance_of(out.dtype(), verdict.checked);
  return verdict;
}

}  // namespace shapejit::detail::hyena
