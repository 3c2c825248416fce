#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "op/defined/definition.hpp"

namespace shapejit::detail {
namespace {

using Passed = Definition::Passed;

// A pointer to void or to a struct of the user's, such as float4, fits any tensor. Integers may differ in their sign.
bool points_to(const Parameter& parameter, DType dtype) {
  if (parameter.kind == Parameter::Kind::other) return parameter.dtype.value_or(dtype) == dtype;
  using enum ElementType::Kind;
  const ElementType::Kind kind = element_type(dtype).kind;
  const bool is_whole = kind == signed_integer || kind == unsigned_integer || kind == boolean;
  return (parameter.kind == Parameter::Kind::floating ? kind == floating : is_whole) &&
         std::cmp_equal(parameter.bytes, size_of(dtype));
}

bool holds(const Parameter& parameter, Word value) {
  using enum ElementType::Kind;
  const ElementType::Kind kind = element_type(parameter.dtype.value_or(DType::i64)).kind;
  const std::size_t spare_bits = 64 - 8 * parameter.bytes;
  if (kind == signed_integer) return value >= INT64_MIN >> spare_bits && value <= INT64_MAX >> spare_bits;
  return value >= 0 && std::cmp_less_equal(value, kind == boolean ? 1 : UINT64_MAX >> spare_bits);
}

std::string described(const Parameter& parameter) {
  const bool is_number = !parameter.is_pointer && parameter.kind != Parameter::Kind::other && parameter.dtype;
  return to_string(parameter) + (is_number ? text(" ({})", to_string(*parameter.dtype)) : "");
}

// On a little-endian host a narrower integer is the start of its word.
std::size_t word_for(const Definition& definition, const Passed& passed, const Word* args, const Parameter& parameter,
                     std::size_t position) {
  const auto require = [&](bool fits, const std::string& given) {
    if (fits) return;
    reject("{}: {} is {}, but the kernel's parameter {} is {}", definition.spec.name, passed.name, given, position + 1,
           described(parameter));
  };
  const auto is = [&](Parameter::Kind kind) { return !parameter.is_pointer && parameter.kind == kind; };
  const Word value = args[passed.word];
  if (passed.kind == Passed::Kind::integer) {
    require(is(Parameter::Kind::integer), "an integer");
    require(holds(parameter, value), std::to_string(value));
  } else if (passed.kind == Passed::Kind::real) {
    require(is(Parameter::Kind::floating), "a float");
    if (parameter.bytes == sizeof(double)) return passed.word;
    const auto real = std::bit_cast<double>(value);
    if (std::isinf(static_cast<float>(real)) && !std::isinf(real)) require(false, text("{}", real));
    return passed.word + 1;
  } else if (passed.kind == Passed::Kind::peers) {
    require(is(Parameter::Kind::other) && parameter.bytes == sizeof(Peers), "a group, which stands for Peers");
  } else {
    const auto dtype = static_cast<DType>(args[passed.word + 1]);
    require(parameter.is_pointer && points_to(parameter, dtype), "a tensor of " + to_string(dtype));
    if (passed.kind == Passed::Kind::written && parameter.points_to_const) {
      reject("{}: {} is written, but the kernel's parameter {} points to const; put them in the signature's order",
             definition.spec.name, passed.name, position + 1);
    }
  }
  return passed.word;
}

[[noreturn]] void reject_count(const Definition& definition, std::size_t count) {
  const auto names = texts_of(definition.passed, &Passed::name);
  const auto further = std::span(names).subspan(definition.least_passed);
  reject("{}: the kernel takes {}, but the signature gives it {}{}", definition.spec.name, counted(count, "parameter"),
         join(std::span(names).first(definition.least_passed), ", "),
         further.empty() ? "" : ", and then if it wants them " + join(further, ", "));
}

}  // namespace

Launch geometry_of(const Definition& definition, const Word* args, std::span<const Constant> constants) {
  const auto count_of = [&](const Formula& formula, const char* what, const std::string& written) {
    const Word count = definition.value_of(formula, args, constants);
    if (count < 0 || count > INT32_MAX) {
      reject("{}: {} is '{}', which comes to {}, but must be from 0 to {}", definition.spec.name, what, written, count,
             INT32_MAX);
    }
    return static_cast<unsigned>(count);
  };
  const auto extent_of = [&](const std::vector<Formula>& axes, const char* what, const std::string& written) {
    std::array<unsigned, 3> counts{1, 1, 1};
    for (std::size_t i = 0; i < axes.size(); ++i) counts.at(i) = count_of(axes[i], what, written);
    return Dim3(counts[0], counts[1], counts[2]);
  };
  const OperatorSpec& spec = definition.spec;
  return {.grid = extent_of(definition.grid, "grid", spec.grid),
          .block = extent_of(definition.block, "block", spec.block),
          .shared_bytes = count_of(definition.shared_bytes, "shared_bytes", spec.shared_bytes),
          .cluster = extent_of(definition.cluster, "cluster", spec.cluster),
          .dependent = spec.dependent,
          .cooperative = spec.cooperative};
}

std::vector<std::size_t> words_for(const Definition& definition, const Word* args,
                                   std::span<const Parameter> parameters) {
  if (parameters.size() < definition.least_passed || parameters.size() > definition.passed.size())
    reject_count(definition, parameters.size());
  std::vector<std::size_t> words;
  words.reserve(parameters.size());
  for (std::size_t i = 0; i < parameters.size(); ++i)
    words.push_back(word_for(definition, definition.passed[i], args, parameters[i], i));
  return words;
}

}  // namespace shapejit::detail
