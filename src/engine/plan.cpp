#include "engine/plan.hpp"

#include <cstring>

#include "common/abi.cuh"
#include "core/error.hpp"
#include "core/numbers.hpp"

namespace shapejit::detail {
namespace {

constexpr std::int64_t kScratchAlignment = 256;

std::int64_t multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || product > std::int64_t{1} << 60)
    reject("the problem is too large for any memory");
  return product;
}

std::int64_t padded_bytes(const Scratch& scratch, const void* frame) {
  return ceil_div(scratch.bytes.in(frame), kScratchAlignment) * kScratchAlignment;
}

}  // namespace

Amount Amount::times(std::int64_t fixed, Field field, std::int64_t per) const {
  Amount result = *this;
  if (fixed == abi::kDynamic) {
    result.terms.push_back({.field = field, .per = per});
  } else {
    result.factor = multiply(factor, ceil_div(fixed, per));
  }
  return result;
}

std::int64_t Amount::product_in(const void* frame) const {
  std::int64_t product = factor;
  for (const Term& term : terms) {
    std::int64_t value = 0;
    std::memcpy(&value, static_cast<const char*>(frame) + term.field, sizeof(value));
    product = multiply(product, ceil_div(value, term.per));
  }
  return product;
}

std::int64_t workspace_bytes(const Plan& plan, const void* frame) {
  std::int64_t total = 0;
  for (const Scratch& scratch : plan.scratch) total += padded_bytes(scratch, frame);
  return total;
}

void assign_workspace(const Plan& plan, void* frame, void* workspace) {
  auto* next = static_cast<char*>(workspace);
  for (const Scratch& scratch : plan.scratch) {
    std::memcpy(static_cast<char*>(frame) + scratch.pointer, static_cast<const void*>(&next), sizeof(next));
    next += padded_bytes(scratch, frame);
  }
}

}  // namespace shapejit::detail
