#include <algorithm>
#include <array>
#include <cmath>

#include "op/comparison.hpp"
#include "ops/hyena_mixer_backward/operator.hpp"

namespace shapejit::detail::mixer_backward {
namespace {

constexpr std::int64_t kMostProducts = std::int64_t{1} << 27;  // about a second

// A parameter's gradient is a long sum of terms of either sign.
constexpr double kLeastToleranceOfSums = 5e-5;

// Zero outside the sequence.
class Signal {
 public:
  explicit Signal(std::int64_t length) : values_(static_cast<std::size_t>(length)) {}

  double& operator[](std::int64_t time) { return values_[static_cast<std::size_t>(time)]; }
  double operator()(std::int64_t time) const {
    return time >= 0 && time < std::ssize(values_) ? values_[static_cast<std::size_t>(time)] : 0;
  }

 private:
  std::vector<double> values_;
};

// A rank's share of a parameter's gradient is that of the uses with its own features, or its own values of u.
class Reference {
 public:
  Reference(const Keys& keys, const Arrays& inputs, const Arrays& results)
      : inputs_(inputs),
        results_(results),
        own_(keys.positions()),
        batch_(keys["B"]),
        length_(keys["L"]),
        channels_(keys["D"]),
        width_(keys["F"]),
        count_(keys["K"]),
        flipped_(keys.flag("flip_taps")) {
    for (const auto& [name, array] : results) errors_.try_emplace(name, array.dtype());
  }

  // With the channels that it serves.
  void check_filter(std::int64_t filter, std::int64_t group_dim) {
    for (std::int64_t channel = filter * group_dim; channel < (filter + 1) * group_dim; ++channel) {
      for (std::int64_t row = 0; row < batch_; ++row) add_channel(row, channel, filter);
    }
    for (const auto& [name, values] : std::exchange(sums_, {})) {
      for (const auto& [index, value] : values) compare(name, index, value);
    }
  }

  // The error is the worst gradient's, with its tolerance.
  [[nodiscard]] Verdict verdict() const {
    Verdict worst{.tolerance = 1};
    for (const auto& [name, error] : errors_) {
      const std::int64_t checked = checked_.contains(name) ? checked_.at(name) : 0;
      const double tolerance =
          std::max(tolerance_of(results_.at(name).dtype(), checked), name == "grad_z" ? 0 : kLeastToleranceOfSums);
      worst.checked += checked;
      worst.total += results_.at(name).elements();
      if (error.value() / tolerance < worst.error / worst.tolerance) continue;
      worst.error = error.value();
      worst.tolerance = tolerance;
    }
    return worst;
  }

 private:
  [[nodiscard]] double input(const char* name, std::int64_t index, double otherwise = 0) const {
    const auto found = inputs_.find(name);
    return found != inputs_.end() ? found->second.get(index) : otherwise;
  }

  // A tile may spread what is not finite.
  void compare(const std::string& name, std::int64_t index, double expected) {
    if (!results_.contains(name) || !std::isfinite(expected)) return;
    errors_.at(name).add(results_.at(name).get(index), expected);
    ++checked_[name];
  }

  // The sum of a[t] * b[t + lag] over this rank's samples.
  [[nodiscard]] double share(const Signal& a, const Signal& b, std::int64_t lag) const {
    double sum = 0;
    for (const std::int64_t t : own_) sum += a(t) * b(t + lag);
    return sum;
  }

  void add_channel(std::int64_t row, std::int64_t channel, std::int64_t filter) {
    Signal kept(length_), grad_out(length_), u(length_), dy(length_), y(length_), du(length_);
    std::array z{kept, kept, kept}, features = z, gradients = z;
    const double skip = input("skip", channel);
    const auto tap = [&](std::size_t which, std::int64_t lag) {
      return (3 * channel + static_cast<std::int64_t>(which) + 1) * width_ - 1 - lag;
    };
    const Array& featurizer = inputs_.at("featurizer");
    for (std::int64_t t = 0; t < length_; ++t) {
      if (input("mask", row * length_ + t, 1) == 0) continue;
      const std::int64_t at = (row * length_ + t) * channels_ + channel;
      for (std::size_t which = 0; which < 3; ++which) {
        z[which][t] = input("z", 3 * at + static_cast<std::int64_t>(which));
        features[which][t] = input("featurizer_bias", 3 * channel + static_cast<std::int64_t>(which));
        for (std::int64_t lag = 0; lag < width_; ++lag)
          features[which][t] += featurizer.get(tap(which, lag)) * z[which](t - lag);
      }
      kept[t] = 1;
      grad_out[t] = input("grad_out", at);
      u[t] = features[1](t) * features[2](t);
      dy[t] = features[0](t) * grad_out(t);
    }
    sums_["grad_skip"][channel] += share(u, dy, 0);
    for (std::int64_t i = 0; i < count_; ++i)
      inputs_.contains("residues") ? add_mode(filter * count_ + i, u, dy, y, du) : add_tap(filter, i, u, dy, y, du);

    for (std::int64_t t = 0; t < length_; ++t) {
      gradients[0][t] = grad_out(t) * (y(t) + skip * u(t));
      gradients[1][t] = features[2](t) * (du(t) + skip * dy(t));
      gradients[2][t] = features[1](t) * (du(t) + skip * dy(t));
    }
    for (std::size_t which = 0; which < 3; ++which) {
      const std::int64_t column = 3 * channel + static_cast<std::int64_t>(which);
      sums_["grad_featurizer_bias"][column] += share(gradients[which], kept, 0);
      for (std::int64_t lag = 0; lag < width_; ++lag)
        sums_["grad_featurizer"][tap(which, lag)] += share(gradients[which], z[which], -lag);
      std::int64_t at = row * std::ssize(own_);
      for (const std::int64_t t : own_) {
        double sum = 0;
        for (std::int64_t lag = 0; lag < width_; ++lag)
          sum += featurizer.get(tap(which, lag)) * gradients[which](t + lag);
        compare("grad_z", at++ * 3 * channels_ + column, kept(t) * sum);
      }
    }
  }

  void add_tap(std::int64_t filter, std::int64_t lag, const Signal& u, const Signal& dy, Signal& y, Signal& du) {
    const std::int64_t index = filter * count_ + (flipped_ ? count_ - 1 - lag : lag);
    const double tap = input("filter", index);
    for (std::int64_t t = lag; t < length_; ++t) {
      y[t] += tap * u(t - lag);
      du[t - lag] += tap * dy(t);
    }
    sums_["grad_filter"][index] += share(u, dy, lag);
  }

  // `slope` is the derivative of `later` by the log pole.
  void add_mode(std::int64_t index, const Signal& u, const Signal& dy, Signal& y, Signal& du) {
    const double pole = std::exp(input("filter", index)), residue = input("residues", index);
    Signal earlier(length_), later(length_), slope(length_);
    for (std::int64_t t = 0, back = length_ - 1; t < length_; ++t, --back) {
      y[t] += residue * (earlier[t] = pole * earlier(t - 1) + u(t));
      du[back] += residue * (later[back] = pole * later(back + 1) + dy(back));
      slope[back] = pole * (slope(back + 1) + later(back + 1));
    }
    sums_["grad_residues"][index] += share(u, later, 0);
    sums_["grad_filter"][index] += residue * share(u, slope, 0);
  }

  const Arrays &inputs_, &results_;
  std::vector<std::int64_t> own_;
  std::int64_t batch_, length_, channels_, width_, count_;
  bool flipped_;
  std::map<std::string, std::map<std::int64_t, double>> sums_;  // of one filter's channels
  std::map<std::string, RelativeError> errors_;
  std::map<std::string, std::int64_t> checked_;
};

}  // namespace

Verdict compare_with_reference(const Keys& keys, const Arrays& inputs, const Arrays& results) {
  const std::int64_t filters = keys["G"], group_dim = filters == 0 ? 0 : keys["D"] / filters;
  const std::int64_t affordable = kMostProducts / (keys["L"] + 1) / (keys["K"] + 100) / (keys["B"] * group_dim + 1);
  Reference reference(keys, inputs, results);
  for (std::int64_t filter = filters - 1; filter >= 0; filter -= 1 + filters / (affordable + 1))
    reference.check_filter(filter, group_dim);
  return reference.verdict();
}

}  // namespace shapejit::detail::mixer_backward
