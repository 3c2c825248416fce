#include "op/formula.hpp"

namespace shapejit::detail {
namespace {

using Op = Formula::Op;

Formula combined(Op op, Formula a, Formula b) { return {.op = op, .terms = {std::move(a), std::move(b)}}; }

class FormulaParser {
 public:
  explicit FormulaParser(std::string_view source) : source_(source), rest_(source) {}

  Formula whole() {
    constexpr std::size_t kLongest = 1000;  // which bounds the recursion
    if (source_.size() > kLongest) reject("an expression has {} letters, but may have {}", source_.size(), kLongest);
    Formula result = sum();
    if (!rest_.empty()) expected("an operator");
    return result;
  }

 private:
  [[noreturn]] void expected(const char* what) const {
    reject("in '{}', {} was expected {}", source_, what, rest_.empty() ? "at the end" : text("before '{}'", rest_));
  }

  bool take(char letter) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    if (!rest_.starts_with(letter)) return false;
    rest_.remove_prefix(rest_.starts_with("//") ? 2 : 1);  // as Python writes a division
    return true;
  }

  Formula chain(Formula (FormulaParser::*operand)(), char first, Op first_op, char second, Op second_op) {
    Formula result = (this->*operand)();
    for (bool is_first = false; (is_first = take(first)) || take(second);)  // NOLINT(bugprone-assignment-in-*)
      result = combined(is_first ? first_op : second_op, std::move(result), (this->*operand)());
    return result;
  }

  Formula sum() { return chain(&FormulaParser::product, '+', Op::add, '-', Op::subtract); }
  Formula product() { return chain(&FormulaParser::atom, '*', Op::multiply, '/', Op::divide); }

  Formula atom() {
    if (take('-')) return combined(Op::subtract, {}, atom());
    if (take('(')) {
      Formula inner = sum();
      if (!take(')')) expected("')'");
      return inner;
    }
    constexpr std::string_view kLetters = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    const std::string_view word = rest_.substr(0, rest_.find_first_not_of(kLetters));
    if (word.empty()) expected("a number or a name");
    const auto number = parse_number<std::int64_t>(word);
    if (!number && word[0] <= '9') expected("a whole number");
    rest_.remove_prefix(word.size());
    if (number) return {.value = *number};
    return take('(') ? function(word) : Formula{.op = Op::name, .name = std::string(word)};
  }

  Formula function(std::string_view name) {
    std::vector<Formula> terms{sum()};
    while (take(',')) terms.push_back(sum());
    if (!take(')')) expected("')'");
    if (name == "sum" && terms.size() == 1 && terms[0].op == Op::name) return {.op = Op::sum, .name = terms[0].name};
    if (name == "if" && terms.size() == 3) return {.op = Op::choose, .terms = std::move(terms)};
    if (terms.size() != 2 || (name != "cdiv" && name != "min" && name != "max"))
      reject("in '{}', the functions are cdiv(a, b), min(a, b), max(a, b), if(a, b, c) and sum(list)", source_);
    return {.op = name == "cdiv" ? Op::cdiv : name == "min" ? Op::min : Op::max, .terms = std::move(terms)};
  }

  std::string_view source_, rest_;
};

}  // namespace

Formula parse_formula(std::string_view source) { return FormulaParser(source).whole(); }

Formula substituted(const Formula& formula, const std::function<Formula(const Formula& leaf)>& replace) {
  if (!formula.name.empty()) return replace(formula);
  Formula result = formula;
  for (Formula& term : result.terms) term = substituted(term, replace);
  return result;
}

std::vector<const Formula*> leaves_of(const Formula& formula) {
  if (formula.terms.empty()) return {&formula};
  std::vector<const Formula*> leaves;
  for (const Formula& term : formula.terms) std::ranges::copy(leaves_of(term), std::back_inserter(leaves));
  return leaves;
}

std::optional<Formula> solved_for(const std::string& name, const Formula& formula, Formula result) {
  if (formula.op == Op::name) return result;
  if (formula.terms.size() != 2) return std::nullopt;
  const bool on_left = std::ranges::count(leaves_of(formula.terms[0]), name, &Formula::name) > 0;
  const Formula& inner = formula.terms[on_left ? 0 : 1];
  const Formula& known = formula.terms[on_left ? 1 : 0];
  const auto undone_by = [&](Op op) { return solved_for(name, inner, combined(op, std::move(result), known)); };
  switch (formula.op) {
    case Op::add: return undone_by(Op::subtract);
    case Op::multiply: return undone_by(Op::divide);
    case Op::subtract: return on_left ? undone_by(Op::add) : std::nullopt;
    case Op::divide: return on_left ? undone_by(Op::multiply) : std::nullopt;
    default: return std::nullopt;
  }
}

}  // namespace shapejit::detail
