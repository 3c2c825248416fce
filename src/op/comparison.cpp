#include "op/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace shapejit::detail {
namespace {

constexpr double kInfiniteError = std::numeric_limits<double>::infinity();

bool same_values(const Array& got, const Array& expected) {
  if (std::ranges::equal(got.bytes(), expected.bytes())) return true;
  if (expected.dtype() == DType::i64) return false;  // a double would not tell all of them apart
  for (std::int64_t i = 0, count = expected.elements(); i < count; ++i) {
    const double value = got.get(i);
    const double wanted = expected.get(i);
    if (value != wanted && !(std::isnan(value) && std::isnan(wanted))) return false;
  }
  return true;
}

}  // namespace

Verdict compare_exactly(const Arrays& results, const Arrays& expected) {
  Verdict verdict;
  for (const auto& [name, wanted] : expected) {
    if (!same_values(results.at(name), wanted)) verdict.error = kInfiniteError;
    verdict.checked = verdict.total += wanted.elements();
  }
  return verdict;
}

bool RelativeError::add(double got, double expected) {
  rounded_.set(0, expected);
  if (std::isnan(got) ? std::isnan(expected) : std::isinf(got) && got == rounded_.get(0)) return false;
  errors_ += std::pow(got - expected, 2);
  values_ += std::pow(expected, 2);
  return true;
}

double RelativeError::value() const { return std::isfinite(errors_) ? std::sqrt(errors_ / scale()) : kInfiniteError; }

double RelativeError::scale() const { return std::max(values_, std::numeric_limits<double>::min()); }

// Few results may each be off by their roundings in full.
double tolerance_of(DType dtype, std::int64_t count) {
  constexpr std::int64_t kEnoughToAverage = 4096;
  return (dtype == DType::f32 ? 1e-5 : dtype == DType::bf16 ? 2.6e-3 : 1e-3) * (count < kEnoughToAverage ? 3 : 1);
}

std::int64_t coprime_step(std::int64_t least, std::int64_t period) {
  while (std::gcd(least, period) > 1) ++least;
  return least;
}

}  // namespace shapejit::detail
