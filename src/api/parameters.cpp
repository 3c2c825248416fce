#include "api/parameters.hpp"

#include "core/error.hpp"

namespace shapejit {

std::string to_string(const Parameter& parameter) {
  if (parameter.kind == Parameter::Kind::other && parameter.dtype)
    return (parameter.is_pointer ? "a pointer to " : "") + to_string(*parameter.dtype);
  if (parameter.is_pointer && parameter.kind == Parameter::Kind::other) return "a pointer";
  const char* noun = parameter.kind == Parameter::Kind::floating  ? "float"
                     : parameter.kind == Parameter::Kind::integer ? "integer"
                                                                  : "struct or enum";
  const std::string bytes = std::to_string(parameter.bytes);
  const bool sounds_a_vowel = bytes[0] == '8' || bytes == "11" || bytes == "18";
  return detail::text("{}{} {}-byte {}", parameter.is_pointer ? "a pointer to " : "", sounds_a_vowel ? "an" : "a",
                      bytes, noun);
}

namespace detail {

Parameter parameter_of(std::uint32_t code) {
  return {.kind = static_cast<Parameter::Kind>(code & (kPointerBit - 1)),
          .bytes = (code & ~kConstBit) >> kSizeShift,
          .is_pointer = (code & kPointerBit) != 0,
          .points_to_const = (code & kConstBit) != 0};
}

void check_signature(const std::string& kernel, std::span<const std::uint32_t> declared,
                     std::span<const std::uint32_t> passed) {
  if (declared.size() != passed.size()) {
    reject("{}: the kernel takes {}, but the signature given to compile has {}", kernel,
           counted(declared.size(), "parameter"), passed.size());
  }
  for (std::size_t i = 0; i < declared.size(); ++i) {
    const Parameter wanted = parameter_of(declared[i]);
    const Parameter given = parameter_of(passed[i]);
    const bool untyped = wanted.kind == Parameter::Kind::other || given.kind == Parameter::Kind::other;
    const bool alike = (declared[i] | kConstBit) == (passed[i] | kConstBit);
    if (alike || (wanted.is_pointer && given.is_pointer && untyped)) continue;
    reject("{}: the kernel's parameter {} is {}, but the signature given to compile has {}", kernel, i + 1,
           to_string(wanted), to_string(given));
  }
}

}  // namespace detail
}  // namespace shapejit
