// A user's signature, as it is written: "x: T[n, H], by: float -> y: T[n, H]". docs/operators.md gives the grammar.
#pragma once

#include <map>

#include "shapejit/call.hpp"

namespace shapejit::detail {

struct WrittenParameter {
  std::string name;
  Argument::Kind kind = Argument::Kind::tensor;
  Argument::Role role = Argument::Role::input;
  bool is_peers = false;
  std::string fallback{};  // a scalar's default

  bool optional = false, strided = false, aligned = false;
  std::string type{};  // a variable, or types with '|' between them
  std::vector<std::string> axes{};

  [[nodiscard]] bool is_tensor() const { return kind == Argument::Kind::tensor && !is_peers; }
};

struct WrittenSignature {
  std::vector<WrittenParameter> parameters;
  std::map<std::string, std::string> choices;  // of each type variable that has some
};

WrittenSignature parse_signature(std::string_view signature);

bool is_plain_name(std::string_view word);

// Such a size, type or scalar is compiled in.
inline bool is_capitalised(std::string_view name) { return !name.empty() && name[0] >= 'A' && name[0] <= 'Z'; }

}  // namespace shapejit::detail
