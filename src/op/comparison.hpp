// Holding an operator's results against those of its host reference.
#pragma once

#include "shapejit/operators.hpp"

namespace shapejit::detail {

// For results that are exact, so that any difference is an infinite error. A NaN equals a NaN.
Verdict compare_exactly(const Arrays& results, const Arrays& expected);

// The relative L2 error of results that were rounded to one type.
class RelativeError {
 public:
  explicit RelativeError(DType dtype) : rounded_(dtype, {1}) {}

  // False, and nothing is added, if both are NaN or the expected value rounds to the infinity that came.
  bool add(double got, double expected);

  // Infinite for any other result that is not finite.
  [[nodiscard]] double value() const;
  // The sum of the expected values' squares; never zero.
  [[nodiscard]] double scale() const;

 private:
  Array rounded_;
  double errors_ = 0, values_ = 0;
};

// The relative L2 error that a convolution's results of this type may have, if so many are compared.
double tolerance_of(DType dtype, std::int64_t count);

// The first step from `least` on that shares no factor with `period`, so that a sample visits every place in it.
std::int64_t coprime_step(std::int64_t least, std::int64_t period);

}  // namespace shapejit::detail
