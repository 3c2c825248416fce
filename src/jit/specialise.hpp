// Constants as C++ text.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "shapejit/kernel.hpp"

namespace shapejit::detail {

// The constants, then the template. `macros` are defined for the template alone.
std::string with_constants(const KernelSpec& spec, const std::map<std::string, std::string>& macros);

// As the preprocessor can read it, and of the same type; none for a float or a type.
std::optional<std::string> integer_literal(const Constant::Value& value);

// Whether these options for NVRTC choose C++11 or C++14.
bool is_before_cpp17(const std::vector<std::string>& options);

// For people: "4096", "true", "bf16".
std::string describe(const Constant::Value& value);

// "unsigned long", or "type" for any type.
std::string type_name(const Constant::Value& value);

// The spec's name, or its entry's, reduced to what is safe in a path or a #line.
std::string safe_name(const KernelSpec& spec);

}  // namespace shapejit::detail
