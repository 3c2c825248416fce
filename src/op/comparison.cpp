#include "op/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/error.hpp"
#include "shapejit/any_operator.hpp"

namespace shapejit::detail {
namespace {

constexpr double kInfiniteError = std::numeric_limits<double>::infinity();

// Room for a reference that rounds at each step, and for sums in another order.
double usual_tolerance(DType dtype) {
  if (!element_type(dtype).is_floating()) return 0;
  if (dtype == DType::bf16) return 2e-2;
  return size_of(dtype) == 8 ? 1e-10 : size_of(dtype) == 4 ? 1e-4 : size_of(dtype) == 2 ? 3e-3 : 0.15;
}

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

Array as_reals(const Array& array) {
  if (element_type(array.dtype()).kind != ElementType::Kind::complex) return array;
  Array parts(array.dtype() == DType::c64 ? DType::f32 : DType::f64, {2 * array.elements()});
  std::ranges::copy(array.bytes(), parts.bytes().begin());
  return parts;
}

Verdict by_relative_error(const Array& got, const Array& wanted) {
  if (got.elements() != wanted.elements()) return {.error = kInfiniteError};  // only one is complex
  Verdict verdict{.tolerance = usual_tolerance(got.dtype()), .total = got.elements()};
  RelativeError error(got.dtype());
  for (std::int64_t i = 0; i < verdict.total; ++i) verdict.checked += error.add(got.get(i), wanted.get(i)) ? 1 : 0;
  // An output that was never written holds nothing but NaN.
  const bool is_blank = verdict.checked == 0 && verdict.total != 0 && std::isnan(got.get(0));
  verdict.error = is_blank ? kInfiniteError : error.value();
  return verdict;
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

shapejit::Verdict shapejit::compare_results(const Arrays& results, const Arrays& expected,
                                            std::optional<double> tolerance) {
  Verdict worst;
  const auto excess = [](const Verdict& of) { return of.error - of.tolerance; };
  bool is_first = true;
  for (const auto& [name, got] : results) {
    if (!expected.contains(name)) detail::reject("the reference gave no {}", name);
    const Array& wanted = expected.at(name);
    if (wanted.sizes() != got.sizes())
      detail::reject("the reference's {} is {}, but must be {}", name, to_string(wanted.sizes()),
                     to_string(got.sizes()));
    Verdict own = detail::by_relative_error(detail::as_reals(got), detail::as_reals(wanted));
    own.tolerance = tolerance.value_or(own.tolerance);
    own.checked = worst.checked += own.checked;
    own.total = worst.total += own.total;
    if (std::exchange(is_first, false) || excess(own) > excess(worst)) worst = own;
  }
  return worst;
}
