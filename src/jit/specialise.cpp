#include "jit/specialise.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "core/ascii.hpp"
#include "core/error.hpp"

namespace shapejit {
namespace detail {
namespace {

// In the order of Constant::Value.
constexpr std::array kNumberTypes{
    "bool", "int", "unsigned", "long", "unsigned long", "long long", "unsigned long long", "float", "double"};

// As glibc's "%a" spells it in the C locale. Keys hold this text, so it must not follow a locale or a library.
std::string hexadecimal(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const auto biased = static_cast<int>(bits >> 52 & 0x7ff);
  std::string fraction = text(".{:013x}", bits & ((std::uint64_t{1} << 52) - 1));
  fraction.erase(fraction.find_last_not_of(".0") + 1);
  return text("{}0x{}{}p{:+}", std::signbit(value) ? "-" : "", biased == 0 ? 0 : 1, fraction,
              value == 0 ? 0 : std::max(biased, 1) - 1023);
}

template <class T>
std::string literal(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    const auto wide = static_cast<double>(value);
    if (!std::isfinite(wide)) return text("__builtin_bit_cast(double, {:#x}ULL)", std::bit_cast<std::uint64_t>(wide));
    return hexadecimal(wide);
  } else if constexpr (std::is_signed_v<T>) {
    // The most negative value has no literal.
    return value == std::numeric_limits<T>::min() ? text("{} - 1", value + 1) : text("{}", value);
  } else {
    return text("{}{}", value, std::is_same_v<T, bool> ? "" : "U");
  }
}

std::string declaration(const Constant& constant) {
  return std::visit(
      [&]<class T>(T value) {
        if constexpr (std::is_same_v<T, DType>) {
          const bool ours = value == DType::bf16 || value == DType::f16;
          return text("{}using {} = {};\n", ours ? "#include \"shapejit/common/types.cuh\"\n" : "", constant.name,
                      element_type(value).in_kernels);
        } else {
          return text("[[maybe_unused]] constexpr {} {} = {};\n", kNumberTypes.at(constant.value.index()),
                      constant.name, literal(value));
        }
      },
      constant.value);
}

}  // namespace

std::string describe(const Constant::Value& value) {
  return std::visit(
      []<class T>(T held) {
        if constexpr (std::is_same_v<T, DType>) {
          return to_string(held);
        } else {
          return text("{}", held);
        }
      },
      value);
}

std::string type_name(const Constant::Value& value) {
  return std::holds_alternative<DType>(value) ? "type" : kNumberTypes.at(value.index());
}

std::string safe_name(const KernelSpec& spec) {
  constexpr std::size_t kLongest = 48;
  std::string name = (spec.name.empty() ? spec.entry.substr(0, spec.entry.find('<')) : spec.name).substr(0, kLongest);
  std::ranges::replace_if(name, [](char c) { return !is_word_letter(c) && c != '.'; }, '_');
  return name.empty() || name[0] == '.' ? "kernel" + name : name;
}

}  // namespace detail

std::string specialised_source(const KernelSpec& spec) {
  const std::string name = detail::safe_name(spec);
  std::string source = "#line 1 \"<constants>\"\n";
  std::set<std::string> seen;
  for (const Constant& constant : spec.constants) {
    const std::string& word = constant.name;
    if (word.empty() || detail::is_digit(word[0]) || !std::ranges::all_of(word, detail::is_word_letter)) {
      detail::reject("{}: the constant name '{}' is not a C++ identifier", name, word);
    }
    if (!seen.insert(word).second) detail::reject("{}: the constant '{}' is given twice", name, word);
    source += detail::declaration(constant);
  }
  std::string_view body = spec.source;
  if (body.starts_with("\xEF\xBB\xBF")) body.remove_prefix(3);
  return detail::text("{}#line 1 \"{}\"\n{}\n", source, name, body);
}

}  // namespace shapejit
