#include "plan/size_expr.hpp"

#include <cstring>

#include "common/abi.cuh"
#include "core/error.hpp"
#include "core/numbers.hpp"

namespace shapejit::detail {
namespace {

std::int64_t bounded_product(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || product > std::int64_t{1} << 60)
    reject("the problem is too large for any memory");
  return product;
}

}  // namespace

SizeExpr SizeExpr::times(CountField field, std::int64_t per) const {
  SizeExpr result = *this;
  result.terms.push_back({.field = field, .per = per});
  return result;
}

SizeExpr SizeExpr::times(std::int64_t fixed, CountField field, std::int64_t per) const {
  if (fixed == abi::kDynamic) return times(field, per);
  return {.factor = bounded_product(factor, ceil_div(fixed, per)), .terms = terms};
}

std::int64_t SizeExpr::in(const void* args) const {
  std::int64_t product = factor;
  for (const Term& term : terms) {
    std::int64_t value = 0;
    std::memcpy(&value, static_cast<const char*>(args) + term.field.offset, sizeof(value));
    product = bounded_product(product, ceil_div(value, term.per));
  }
  return product;
}

}  // namespace shapejit::detail
