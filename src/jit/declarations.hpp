// Cuts C++ that has not been preprocessed into its declarations, by their outward form alone.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace shapejit::detail {

struct CodeToken {
  std::string_view text;  // within the file's text; "::" is one token, and other punctuation is single letters
  const char* end;        // beyond any tokens after it that were left out
  bool starts_line;
};
using CodeTokens = std::span<const CodeToken>;

// The tokens outside directives. Where a conditional's branches each open or close a bracket, only the first counts.
std::vector<CodeToken> code_tokens(std::string_view logical);

struct CodeItem {
  enum class Kind : std::uint8_t { function, type, variable, macro_call, other };

  Kind kind = Kind::other;
  CodeTokens tokens{};
  CodeTokens head{};                      // of a function: all before its body
  std::vector<std::string_view> names{};  // that it may declare
  bool specialises = false;               // a class template
  std::vector<CodeItem> members{};
};

// What a word is known to be among the source's own macros.
enum class MacroKind : std::uint8_t { none, plain, scope };  // the last opens or closes a namespace

// Those of every namespace, in order.
std::vector<CodeItem> declarations_in(CodeTokens tokens, const std::function<MacroKind(std::string_view)>& macro_kind);

// Whether it is spelled as macros are.
bool is_in_capitals(std::string_view word);

// `words` has a blank before and after each.
bool is_among(std::string_view word, std::string_view words);

}  // namespace shapejit::detail
