// From the text of a declaration to its data.
#pragma once

#include <map>

#include "op/declaration.hpp"

namespace shapejit::detail {

struct DraftDeclaration {
  struct Aliased {
    std::string written, other;
    Aliasing rule;
  };

  Declaration made;  // with the kinds, roles and places of its arguments
  std::string keys;
  std::vector<std::string> arguments{};
  std::map<std::string, std::string> definitions{};
  std::vector<Aliased> aliased{};
};

// Throws, in the operator's name, for what cannot be read or contradicts itself.
Declaration read_notation(DraftDeclaration draft);

}  // namespace shapejit::detail
