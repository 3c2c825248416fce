// Reading, rearranging and evaluating the integer expressions of a declaration.
#pragma once

#include <algorithm>
#include <functional>

#include "core/error.hpp"
#include "shapejit/call.hpp"

namespace shapejit::detail {

// Numbers, names, + - * /, brackets, and cdiv(a, b), min(a, b), max(a, b), if(a, b, c) and sum(list).
Formula parse_formula(std::string_view source);

// With each name, and each sum of one, replaced by what `replace` returns for it.
Formula substituted(const Formula& formula, const std::function<Formula(const Formula& leaf)>& replace);

// Each leaf, in order and as often as it occurs.
std::vector<const Formula*> leaves_of(const Formula& formula);

// What `name`, which occurs once, must be for `formula` to equal `result`. None if it is inside a function or a
// divisor.
std::optional<Formula> solved_for(const std::string& name, const Formula& formula, Formula result);

// `leaf(formula)` gives the value of one that is no number and has no terms.
template <class Leaf>
std::int64_t evaluate(const Formula& formula, const Leaf& leaf) {
  using enum Formula::Op;
  if (formula.terms.empty()) return formula.op == number ? formula.value : leaf(formula);
  const std::int64_t a = evaluate(formula.terms[0], leaf);
  const std::int64_t b = evaluate(formula.terms[formula.op == choose && a == 0 ? 2 : 1], leaf);
  std::int64_t result = b;
  bool overflows = false;
  switch (formula.op) {
    case add: overflows = __builtin_add_overflow(a, b, &result); break;
    case subtract: overflows = __builtin_sub_overflow(a, b, &result); break;
    case multiply: overflows = __builtin_mul_overflow(a, b, &result); break;
    case divide: return b <= 0 ? 0 : a / b;
    case cdiv: return b <= 0 ? 0 : a / b + (a % b > 0 ? 1 : 0);
    case min: return std::min(a, b);
    case max: return std::max(a, b);
    default: break;
  }
  if (overflows) reject("sizes of {} and {} are too large for any memory", a, b);
  return result;
}

}  // namespace shapejit::detail
