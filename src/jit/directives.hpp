// The preprocessing directives of a source, however they are spelled.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shapejit::detail {

struct SourceToken {
  std::string text;     // a header name keeps its quotes or brackets; "%:" is "#"
  bool spaced = false;  // a blank or a comment comes before it
};
using SourceTokens = std::vector<SourceToken>;

struct Directive {
  std::string name;  // "include", "define"
  SourceTokens operands;
};

// All but those under `#if 0`.
std::vector<Directive> directives_of(std::string_view source);

bool is_identifier(std::string_view token);

// Whether a directive of this name reads a file, and whether an operator of this name asks for one.
bool reads_a_file(std::string_view directive);
bool asks_for_a_file(std::string_view token);

}  // namespace shapejit::detail
