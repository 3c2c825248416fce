#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/numbers.hpp"
#include "op/comparison.hpp"
#include "ops/hyena_conv_backward/operator.hpp"

namespace shapejit::detail::hyena_backward {
namespace {

// Large results are sampled: some filters, and of those some samples and lags.
constexpr std::int64_t kMostSamples = std::int64_t{1} << 20;
constexpr std::int64_t kMostProducts = std::int64_t{1} << 26;

// u and w may be rounded, besides the result.
constexpr double kMoreRoundings = 1.5;

using Values = std::vector<double>;

// Its terms may cancel, so its error is held against their size too.
struct Total {
  double sum = 0, squares = 0;

  void add(double term) {
    sum += term;
    squares += term * term;
  }
};

class Comparison {
 public:
  Comparison(const Keys& keys, const Arrays& inputs, const Arrays& results)
      : inputs_(inputs),
        results_(results),
        batch_(keys["B"]),
        channels_(keys["D"]),
        length_(keys["L"]),
        filters_(keys["G"]),
        all_taps_(keys["K"]),
        taps_(std::min(all_taps_, length_)),
        flipped_(keys.flag("flip_taps")),
        own_times_(keys.positions()),
        summed_times_(static_cast<std::size_t>(length_)),
        end_channel_(channels_) {
    // A rank's share of a whole parameter's gradient is that of its samples of u, or of the channels that it convolves.
    const auto [rank, ranks, grouped, slot_bytes] = keys.ranks();
    const std::int64_t chunk = std::ssize(own_times_) / (ranks > 1 && keys.flag("zigzag") ? 2 : 1);
    sharded_ = keys.flag("sharded_filter");
    std::iota(summed_times_.begin(), summed_times_.end(), 0);
    if (!sharded_ && is_windowed(inputs.at("x1").dtype(), taps_, chunk)) {
      summed_times_ = own_times_;
    } else {
      first_channel_ = rank * ceil_div(channels_, ranks);
      end_channel_ = first_channel_ + ceil_div(channels_, ranks);
    }
  }

  Verdict verdict() && {
    const std::int64_t per_filter = std::max<std::int64_t>(batch_ * length_ * group_dim(), 1);
    const std::int64_t step = ceil_div(filters_, std::max<std::int64_t>(kMostSamples / per_filter, 1));
    const std::int64_t products = filters_ == 0 ? 0 : ceil_div(filters_, step) * per_filter * taps_;
    step_ = coprime_step(1 + products / kMostProducts, std::max<std::int64_t>(length_, 1));
    for (std::int64_t filter = filters_ - 1; filter >= 0; filter -= step) take_filter(filter);

    Verdict worst{.tolerance = 1};
    std::int64_t checked = 0, total = 0;
    for (const auto& [name, result] : results_) total += result.elements();
    for (const auto& [name, tally] : tallies_) {
      const double tolerance = kMoreRoundings * std::max(tolerance_of(inputs_.at("x1").dtype(), tally.count),
                                                         tolerance_of(results_.at(name).dtype(), tally.count));
      if (tally.error.value() / tolerance >= worst.error / worst.tolerance)
        worst = {.error = tally.error.value(), .tolerance = tolerance};
      checked += tally.count;
    }
    return {.error = worst.error, .tolerance = worst.tolerance, .checked = checked, .total = total};
  }

 private:
  struct Tally {
    RelativeError error;
    std::int64_t count = 0;
  };

  [[nodiscard]] std::int64_t group_dim() const { return channels_ / std::max<std::int64_t>(filters_, 1); }
  [[nodiscard]] std::int64_t tap_index(std::int64_t filter, std::int64_t lag) const {
    return filter * all_taps_ + (flipped_ ? all_taps_ - 1 - lag : lag);
  }
  [[nodiscard]] bool sums(std::int64_t channel) const { return channel >= first_channel_ && channel < end_channel_; }

  void compare(const std::string& name, std::int64_t index, double expected, double size = 0) {
    const auto result = results_.find(name);
    if (result == results_.end()) return;
    Tally& tally = tallies_.try_emplace(name, RelativeError(result->second.dtype())).first->second;
    const double shift = size > std::abs(expected) ? size - expected : 0;
    tally.error.add(result->second.get(index) + shift, expected + shift);
    ++tally.count;
  }

  // With sharded_filter a rank has only the gradients of its own channels' parameters.
  void compare_total(const std::string& name, std::int64_t index, std::int64_t per_group, std::int64_t channel,
                     const Total& total) {
    if ((sharded_ && !sums(channel)) || !std::isfinite(total.sum)) return;
    compare(name, index - (sharded_ ? first_channel_ / group_dim() * per_group : 0), total.sum,
            std::sqrt(total.squares));
  }

  void take_filter(std::int64_t filter) {
    Values taps;
    for (std::int64_t lag = 0; lag < taps_; ++lag) taps.push_back(inputs_.at("h").get(tap_index(filter, lag)));
    std::map<std::int64_t, Total> by_lag;
    for (std::int64_t lag = filter % step_; lag < all_taps_; lag += step_) by_lag[lag] = {};
    for (std::int64_t channel = filter * group_dim(); channel < (filter + 1) * group_dim(); ++channel) {
      Total of_bias;
      for (std::int64_t row = 0; row < batch_; ++row) take_sequence(row, channel, taps, by_lag, of_bias);
      compare_total("grad_bias", channel, group_dim(), channel, of_bias);
    }
    for (const auto& [lag, total] : by_lag)
      compare_total("grad_h", tap_index(filter, lag), all_taps_, filter * group_dim(), total);
  }

  void take_sequence(std::int64_t row, std::int64_t channel, const Values& taps, std::map<std::int64_t, Total>& by_lag,
                     Total& of_bias) {
    const Array &x1 = inputs_.at("x1"), &x2 = inputs_.at("x2"), &v = inputs_.at("v"), &grad = inputs_.at("grad_out");
    const std::int64_t sequence = row * channels_ + channel, first = sequence * length_;
    const auto grad_at = [&](std::int64_t time) { return grad.get((row * length_ + time) * channels_ + channel); };
    Values signal, upstream;
    for (std::int64_t time = 0; time < length_; ++time) {
      signal.push_back(x2.get(first + time) * v.get(first + time));
      upstream.push_back(grad_at(time) * x1.get(first + time));
    }
    const double *u = signal.data(), *w = upstream.data(), *h = taps.data();
    const double bias = inputs_.contains("bias") ? inputs_.at("bias").get(channel) : 0;
    const auto add_terms = [&](Total& total, std::int64_t lag) {
      for (const std::int64_t time : summed_times_) total.add(time + lag < length_ ? u[time] * w[time + lag] : 0);
    };
    if (sums(channel)) {
      add_terms(of_bias, 0);
      for (auto& [lag, total] : by_lag) add_terms(total, lag);
    }

    // How far a NaN spreads in its sequence depends on the plan.
    if (!std::isfinite(std::reduce(u, u + length_) + std::reduce(w, w + length_) + std::reduce(h, h + taps_) + bias))
      return;
    for (std::int64_t i = sequence % step_; i < std::ssize(own_times_); i += step_) {
      const std::int64_t time = own_times_[static_cast<std::size_t>(i)], index = sequence * std::ssize(own_times_) + i;
      double y = bias * u[time], du = bias * w[time];
      for (std::int64_t lag = 0; lag < std::min(taps_, time + 1); ++lag) y += h[lag] * u[time - lag];
      for (std::int64_t lag = 0; lag < std::min(taps_, length_ - time); ++lag) du += h[lag] * w[time + lag];
      compare("grad_x1", index, y * grad_at(time));
      compare("grad_x2", index, du * v.get(first + time));
      compare("grad_v", index, du * x2.get(first + time));
    }
  }

  const Arrays &inputs_, &results_;
  std::int64_t batch_, channels_, length_, filters_, all_taps_, taps_;
  bool flipped_, sharded_ = false;
  std::vector<std::int64_t> own_times_, summed_times_;
  std::int64_t first_channel_ = 0, end_channel_;  // of those whose terms this rank sums
  std::int64_t step_ = 1;
  std::map<std::string, Tally> tallies_;
};

}  // namespace

Verdict compare_with_reference(const Keys& keys, const Arrays& inputs, const Arrays& results) {
  return Comparison(keys, inputs, results).verdict();
}

}  // namespace shapejit::detail::hyena_backward
