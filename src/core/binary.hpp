#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace shapejit::detail {

// A compiled kernel: a cubin, or a shared object for the emulator.
struct Binary {
  std::string name;
  std::string symbol;
  std::string compiler;
  std::vector<std::uint32_t> parameters;  // see parameter_code; filled by NVRTC for users' templates only
  std::string image;
  std::string usage{};  // the assembler's figures, likewise; an entry of the first release has none
};

// In the image of a user's template, the name of a template whose argument is the type of the kernel's address.
inline constexpr std::string_view kParameterTypesSymbol = "shapejit_parameter_types";

}  // namespace shapejit::detail
