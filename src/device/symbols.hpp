// What the names in a compiled kernel tell of it. A cubin and the emulator's shared object are both ELF files.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/binary.hpp"
#include "shapejit/element_types.hpp"

namespace shapejit::detail {

struct ModuleVariable {
  std::string name;  // as the source writes it: "filters::taps"
  std::string symbol;
  std::uint64_t offset;
  std::size_t bytes;
};

struct ModuleSymbols {
  std::vector<ModuleVariable> variables;
  // For each parameter, the type of number that it is or points to. Empty if the names do not tell.
  std::vector<std::optional<DType>> parameter_types;
};

ModuleSymbols read_symbols(const Binary& binary);

}  // namespace shapejit::detail
