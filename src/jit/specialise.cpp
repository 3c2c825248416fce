#include "jit/specialise.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "core/error.hpp"

namespace shapejit::detail {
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

std::string alias(const std::string& name, std::string_view type, std::string_view header) {
  return text("{}using {} = {};\n", header.empty() ? "" : text("#include {}\n", header), name, type);
}

// C++17 brought both the attribute and hexadecimal floats.
std::string declaration(const Constant& constant, bool old_standard) {
  return std::visit(
      [&]<class T>(T value) {
        if constexpr (std::is_same_v<T, DType>) {
          return alias(constant.name, element_type(value).in_kernels, element_type(value).header);
        } else if constexpr (std::is_same_v<T, CudaType>) {
          return alias(constant.name, to_string(value), value == CudaType::half ? "<cuda_fp16.h>" : "<cuda_bf16.h>");
        } else {
          const auto wide = static_cast<double>(value);
          const bool decimal = old_standard && std::is_floating_point_v<T> && std::isfinite(wide);
          return text("{}constexpr {} {} = {};\n", old_standard ? "" : "[[maybe_unused]] ",
                      kNumberTypes.at(constant.value.index()), constant.name,
                      decimal ? text("{:.17e}", wide) : literal(value));
        }
      },
      constant.value);
}

}  // namespace

std::string describe(const Constant::Value& value) {
  return std::visit(
      []<class T>(T held) -> std::string {
        if constexpr (std::is_enum_v<T>) {
          return to_string(held);
        } else {
          return text("{}", held);
        }
      },
      value);
}

std::string type_name(const Constant::Value& value) {
  return value.index() >= kNumberTypes.size() ? "type" : kNumberTypes.at(value.index());
}

std::string safe_name(const KernelSpec& spec) {
  constexpr std::size_t kLongest = 48;
  std::string name = (spec.name.empty() ? spec.entry.substr(0, spec.entry.find('<')) : spec.name).substr(0, kLongest);
  std::ranges::replace_if(name, [](char c) { return !is_word_letter(c) && c != '.'; }, '_');
  return name.empty() || name[0] == '.' ? "kernel" + name : name;
}

std::optional<std::string> integer_literal(const Constant::Value& value) {
  return std::visit(
      []<class T>(T held) -> std::optional<std::string> {
        if constexpr (!std::is_integral_v<T>) {
          return std::nullopt;
        } else {
          const bool is_long = std::is_same_v<T, long> || std::is_same_v<T, unsigned long>;
          const std::string number = literal(held) + (sizeof(T) < 8 ? "" : is_long ? "L" : "LL");
          return number.starts_with('-') ? text("({})", number) : number;
        }
      },
      value);
}

bool is_before_cpp17(const std::vector<std::string>& options) {
  return std::ranges::any_of(options, [](const std::string& option) {
    return option.find("-std") < 2 && (option.ends_with("c++11") || option.ends_with("c++14"));
  });
}

std::string with_constants(const KernelSpec& spec, const std::map<std::string, std::string>& macros) {
  const std::string name = safe_name(spec);
  const bool old_standard = is_before_cpp17(spec.options);
  std::string before = "#line 1 \"<constants>\"\n", after;
  std::set<std::string> seen;
  for (const Constant& constant : spec.constants) {
    const std::string& word = constant.name;
    if (word.empty() || is_digit(word[0]) || !std::ranges::all_of(word, is_word_letter))
      reject("{}: the constant name '{}' is not a C++ identifier", name, word);
    if (!seen.insert(word).second) reject("{}: the constant '{}' is given twice", name, word);
    if (old_standard &&
        (constant.value == Constant::Value(DType::bf16) || constant.value == Constant::Value(DType::f16))) {
      reject("{}: the constant {} is {}, which needs C++17; give it as __nv_bfloat16 or __half, or raise -std", name,
             word, describe(constant.value));
    }
    before += declaration(constant, old_standard);
  }
  for (const auto& [word, value] : macros) {
    before += text("#define {} {}\n", word, value);
    after += text("#undef {}\n", word);
  }
  std::string_view body = spec.source;
  if (body.starts_with("\xEF\xBB\xBF")) body.remove_prefix(3);
  return text("{}#line 1 \"{}\"\n{}\n{}", before, name, body, after);
}

}  // namespace shapejit::detail

shapejit::Constant::Value shapejit::parse_type(std::string_view name) {
  for (const CudaType type : {CudaType::half, CudaType::bfloat16}) {
    if (name == to_string(type)) return type;
  }
  return parse_dtype(name);
}
