#include <cmath>
#include <numeric>

#include "op/comparison.hpp"
#include "op/inference.hpp"
#include "ops/hyena_mixer/operator.hpp"

namespace shapejit::detail::mixer {
namespace {

constexpr std::int64_t kMostProducts = std::int64_t{1} << 28;  // about a second

using Values = std::vector<double>;

// Empty if the array is absent.
Values row_in(const Arrays& arrays, const char* name, std::int64_t row, std::int64_t length) {
  Values values;
  for (std::int64_t i = 0; arrays.contains(name) && i < length; ++i)
    values.push_back(arrays.at(name).get(row * length + i));
  return values;
}

Values row_or_zeros(const Arrays& arrays, const char* name, std::int64_t row, std::int64_t length) {
  Values values = row_in(arrays, name, row, length);
  values.resize(static_cast<std::size_t>(length));
  return values;
}

// One channel of one batch row, over the whole sequence.
class Channel {
 public:
  Channel(const Keys& keys, const Arrays& inputs, std::int64_t row)
      : inputs_(inputs),
        length_(keys["L"]),
        channels_(keys["D"]),
        row_(row),
        mask_(row_in(inputs, "mask", row / channels_, length_)) {
    const Values gate = feature(0, keys["F"]), key = feature(1, keys["F"]), value = feature(2, keys["F"]);
    const std::int64_t count = keys["K"], filter = row % channels_ / (channels_ / keys["G"]);
    const Values residues = row_in(inputs, "residues", filter, count);
    Values weights = row_in(inputs, "filter", filter, count);
    if (!residues.empty())
      std::ranges::transform(weights, weights.begin(), [](double log_pole) { return std::exp(log_pole); });
    if (residues.empty() && !keys.flag("flip_taps")) std::ranges::reverse(weights);
    const double skip = row_or_zeros(inputs, "skip", row % channels_, 1)[0];
    inner = row_or_zeros(inputs, "inner", row, count - (residues.empty() ? 1 : 0));
    for (std::size_t t = 0; t < gate.size(); ++t) {
      const double u = key[t] * value[t];
      if (residues.empty()) inner.push_back(u);
      for (std::size_t n = 0; n < residues.size(); ++n) inner[n] = inner[n] * weights[n] + u;
      const Values& factors = residues.empty() ? weights : residues;
      out.push_back(gate[t] * std::inner_product(factors.begin(), factors.end(), inner.end() - count, skip * u));
    }
    if (residues.empty()) inner.erase(inner.begin(), inner.begin() + length_);
  }

  Values out, recent, inner;

 private:
  Values feature(std::int64_t which, std::int64_t width) {
    const std::int64_t column = 3 * (row_ % channels_) + which;
    const Values taps = row_in(inputs_, "featurizer", column, width);
    const double bias = row_or_zeros(inputs_, "featurizer_bias", column, 1)[0];
    const Array& z = inputs_.at("z");
    Values seen = row_or_zeros(inputs_, "recent", 3 * row_ + which, width - 1), made;
    for (std::int64_t t = 0; t < length_; ++t) {
      const bool kept = mask_.empty() || mask_[static_cast<std::size_t>(t)] != 0;
      seen.push_back(kept ? z.get((row_ / channels_ * length_ + t) * 3 * channels_ + column) : 0);
      made.push_back(kept ? std::inner_product(taps.begin(), taps.end(), seen.end() - width, bias) : 0);
    }
    recent.insert(recent.end(), seen.begin() + length_, seen.end());
    return made;
  }

  const Arrays& inputs_;
  std::int64_t length_, channels_, row_;
  Values mask_;
};

}  // namespace

// The state's errors are scaled to the result's tolerance.
Verdict compare_with_reference(const Keys& keys, const Arrays& inputs, const Arrays& results) {
  const Array& out = results.at("out");
  const std::int64_t channels = keys["D"], rows = keys["B"] * channels;
  const std::int64_t affordable = std::max<std::int64_t>(kMostProducts / (keys["L"] + 1) / (keys["K"] + 100), 1);
  const std::vector<std::int64_t> times = keys.positions();
  std::map<std::string, RelativeError> errors;
  for (const auto& [name, array] : results) errors.try_emplace(name, array.dtype());
  Verdict verdict{.total = out.elements()};
  for (std::int64_t row = 0, step = coprime_step(1 + rows / affordable, channels); row < rows; row += step) {
    const Channel expected(keys, inputs, row);
    if (!std::isfinite(std::reduce(expected.out.begin(), expected.out.end()))) continue;  // a tile may spread it
    for (std::size_t i = 0; i < times.size(); ++i, ++verdict.checked) {
      const double got = out.get((row / channels * std::ssize(times) + std::int64_t(i)) * channels + row % channels);
      errors.at("out").add(got, expected.out[static_cast<std::size_t>(times[i])]);
    }
    for (const auto& [name, values] : {std::pair("recent", &expected.recent), std::pair("inner", &expected.inner)}) {
      const Values got = row_in(results, name, row, std::ssize(*values));
      for (std::size_t i = 0; i < got.size(); ++i) errors.at(name).add(got[i], (*values)[i]);
    }
  }
  verdict.tolerance = tolerance_of(out.dtype(), verdict.checked);
  for (const auto& [name, error] : errors) {
    const double own = name == "out" ? verdict.tolerance : tolerance_of(results.at(name).dtype(), 1);
    verdict.error = std::max(verdict.error, error.value() * verdict.tolerance / own);
  }
  return verdict;
}

// Poles remember from one sample to 100,000, and each mode adds as much to the result as any other.
void make_inputs(const Keys& keys, Arrays& inputs, std::mt19937_64& random) {
  provide_noise(keys, inputs, "featurizer", 0.6, random);
  if (!keys.flag("modal")) return provide_noise(keys, inputs, "filter", 1 / std::sqrt(keys["K"]), random);
  const auto [poles, is_new] = inputs.try_emplace("filter", DType::f32, Dims{keys["G"], keys["K"]});
  for (std::int64_t i = 0; is_new && i < poles->second.elements(); ++i)
    poles->second.set(i, -std::pow(10, std::uniform_real_distribution<double>(-5, 0)(random)));
  if (inputs.contains("residues")) return;
  provide_noise(keys, inputs, "residues", 1, random);
  Array& residues = inputs.at("residues");
  for (std::int64_t i = 0; i < residues.elements(); ++i)
    residues.set(i, residues.get(i) * std::sqrt(std::abs(poles->second.get(i)) / 8));
}

}  // namespace shapejit::detail::mixer
