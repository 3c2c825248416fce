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

// With "\n" for every kind of line end, and continued lines joined. Empty lines after those keep the numbering.
std::string logical_lines(std::string_view source);

// The tokens of one line, as views of its text.
struct SourceLine : std::vector<std::string_view> {
  // "include", "define"; empty for a line of code.
  [[nodiscard]] std::string_view directive() const { return size() > 1 && front() == "#" ? (*this)[1] : ""; }
};

// Those that have any, of what logical_lines has made.
std::vector<SourceLine> lines_of(std::string_view logical);

bool is_identifier(std::string_view token);

// Whether a directive of this name reads a file, and whether an operator of this name asks for one.
bool reads_a_file(std::string_view directive);
bool asks_for_a_file(std::string_view token);

}  // namespace shapejit::detail
