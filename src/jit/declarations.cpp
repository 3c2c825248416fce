#include "jit/declarations.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "jit/directives.hpp"

namespace shapejit::detail {
namespace {

// Parentheses after these are not a function's parameters.
constexpr std::string_view kOperandTakers =
    " __launch_bounds__ __cluster_dims__ __maxnreg__ __attribute__ __align__ __builtin_align__ __declspec alignas "
    "decltype sizeof noexcept explicit requires _Pragma ";
constexpr std::string_view kAfterParameters =
    " const volatile noexcept override final requires throw try asm __attribute__ ";

int bracket_step(std::string_view token) {
  if (token.size() != 1) return 0;
  return is_among(token, " ( [ { ") ? 1 : is_among(token, " ) ] } ") ? -1 : 0;
}

class Cutter {
 public:
  Cutter(CodeTokens tokens, const std::function<MacroKind(std::string_view)>& macro_kind)
      : tokens_(tokens), macro_kind_(macro_kind), partners_(tokens.size(), tokens.size() - 1) {
    std::vector<std::size_t> open;
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      if (bracket_step(word(i)) > 0) {
        open.push_back(i);
        continue;
      }
      partners_[i] = i;
      if (bracket_step(word(i)) == 0 || open.empty()) continue;
      partners_[open.back()] = i;
      open.pop_back();
    }
  }

  // Classes that are nested deeper than any real one are left whole, which bounds the recursion.
  [[nodiscard]] std::vector<CodeItem> cut(std::size_t at, std::size_t end, int nesting) const {
    constexpr int kDeepest = 16;
    std::vector<CodeItem> items;
    while (at < end && nesting < kDeepest) {
      if (const std::size_t skipped = between_items(at); skipped > 0) {
        at += skipped;
        continue;
      }
      items.push_back(item_at(at, end, nesting));
      at += items.back().tokens.size();
    }
    return items;
  }

 private:
  [[nodiscard]] std::string_view word(std::size_t at) const { return at < tokens_.size() ? tokens_[at].text : ""; }
  [[nodiscard]] std::size_t after(std::size_t at) const { return partners_[at] + 1; }  // and after what it brackets

  // How many tokens here belong to no declaration, as those that open and close a namespace.
  [[nodiscard]] std::size_t between_items(std::size_t at) const {
    const std::string_view first = word(at);
    if (first == ";" || first == "}") return 1;
    if (is_among(first, " public protected private ") && word(at + 1) == ":") return 2;
    if (first == "extern" && word(at + 2) == "{") return 3;
    if (first == "inline" && word(at + 1) == "namespace") return 1;
    if (macro_kind_(first) == MacroKind::scope || (is_in_capitals(first) && first.find("NAMESPACE") != first.npos))
      return word(at + 1) == "(" ? after(at + 1) - at : 1;
    if (first != "namespace") return 0;
    std::size_t brace = at;
    while (brace < tokens_.size() && !is_among(word(brace), " { ; ")) ++brace;
    return word(brace) == "{" ? brace + 1 - at : 0;
  }

  [[nodiscard]] bool is_macro_call(std::size_t at, bool in_class) const {
    if (word(at + 1) != "(" || (macro_kind_(word(at)) == MacroKind::none && (in_class || !is_in_capitals(word(at)))))
      return false;
    const std::size_t next = after(at + 1);
    if (next == tokens_.size() || word(next) == ";") return true;
    return word(next) != "{" && (tokens_[next].starts_line || word(next) == word(at));
  }

  [[nodiscard]] bool opens_parameters(std::size_t at) const {
    const std::string_view before = word(at - 1), first = word(at + 1), next = word(after(at));
    if (!(is_identifier(before) || before == ">") || is_among(before, kOperandTakers)) return false;
    if (is_among(first, " * & - ") || (!first.empty() && (is_digit(first[0]) || first[0] == '"'))) return false;
    return !is_identifier(next) || is_among(next, kAfterParameters);
  }

  // What has been seen of one declaration, outside brackets.
  struct Reading {
    CodeItem item{};
    int angles = 0;
    bool assigns = false, in_bases = false, is_enum = false, is_alias = false;
    std::string_view last_name{};
  };

  [[nodiscard]] CodeItem item_at(std::size_t start, std::size_t end, int nesting) const {
    if (is_macro_call(start, nesting > 0))
      return {.kind = CodeItem::Kind::macro_call, .tokens = tokens_.subspan(start, after(start + 1) - start)};
    Reading seen{.item = {.kind = CodeItem::Kind::variable}};
    CodeItem& item = seen.item;
    std::size_t at = start, body = end;
    for (bool done = false; at < end && !done; at = after(at)) {
      done = word(at) == ";";
      if (word(at) != "{") {
        if (item.kind != CodeItem::Kind::function) read_token(at, seen);
      } else if (item.kind == CodeItem::Kind::type && !seen.assigns) {
        read_type_body(at, seen, nesting);
      } else if (!seen.assigns && !is_among(word(after(at)), " , { ; ")) {
        item.kind = CodeItem::Kind::function;
        body = at;
        done = true;
      } else if (item.kind == CodeItem::Kind::function && word(after(at)) == ";") {
        body = at;
      }
    }
    item.tokens = tokens_.subspan(start, at - start);
    item.head = tokens_.subspan(start, std::min(body, at) - start);
    return std::move(item);
  }

  void read_type_body(std::size_t at, Reading& seen, int nesting) const {
    seen.in_bases = false;
    seen.angles = 0;
    if (!seen.is_enum) seen.item.members = cut(at + 1, partners_[at], nesting + 1);
    for (std::size_t i = at + 1; seen.is_enum && i < partners_[at]; ++i) {
      if (is_identifier(word(i))) seen.item.names.push_back(word(i));
    }
  }

  void read_token(std::size_t at, Reading& seen) const {
    using enum CodeItem::Kind;
    CodeItem& item = seen.item;
    const std::string_view token = word(at), next = word(at + 1);
    if (token == "<" && !seen.assigns && is_identifier(word(at - 1)) && next != "<" && next != "=") ++seen.angles;
    if (seen.angles > 0) {
      if (token == ">" && next != "=") --seen.angles;
    } else if (seen.assigns) {
      seen.assigns = token != "," || seen.is_alias || !is_identifier(next) || word(at + 2) != "=";
    } else if (token == "=") {
      seen.assigns = true;
    } else if (token == ":") {
      seen.in_bases = true;
    } else if (token == "static_assert" || (token == "using" && next == "namespace")) {
      item.kind = other;
      seen.assigns = true;
    } else if (is_among(token, " struct class union enum typedef using namespace concept ")) {
      item.kind = type;
      seen.is_enum = seen.is_enum || token == "enum";
      seen.is_alias = seen.is_alias || is_among(token, " typedef using concept ");
    } else if (!seen.is_alias && (token == "operator" || (token == "(" && !seen.in_bases && opens_parameters(at)))) {
      item.kind = function;
      item.names = {token == "(" ? seen.last_name : token};
    } else if (token == "(" && is_among(next, " * & ")) {
      item.names.push_back(word(at + 2));
    } else if (is_identifier(token) && !seen.in_bases) {
      seen.last_name = token;
      const bool follows_key = is_among(word(at - 1), " struct class union :: ");
      const bool specialises = item.kind == type && !seen.is_alias && next == "<" && follows_key;
      item.specialises = item.specialises || specialises;
      if (specialises || (is_among(next, " = [ ; , ( { : final __attribute__ __align__ ") && token != "final"))
        item.names.push_back(token);
      if (next == "<" && item.kind == variable && token != "template") item.names.push_back(token);
    }
  }

  CodeTokens tokens_;
  const std::function<MacroKind(std::string_view)>& macro_kind_;
  std::vector<std::size_t> partners_;  // of an opening bracket, its closing one; of any other token, itself
};

}  // namespace

bool is_in_capitals(std::string_view word) {
  const auto is_small = [](char c) { return c >= 'a' && c <= 'z'; };
  return word.size() > 1 && is_identifier(word) && std::ranges::none_of(word, is_small);
}

bool is_among(std::string_view word, std::string_view words) {
  for (auto at = words.find(word, 1); !word.empty() && at < words.size() - 1; at = words.find(word, at + 1)) {
    if (words[at - 1] == ' ' && words[at + word.size()] == ' ') return true;
  }
  return false;
}

std::vector<CodeToken> code_tokens(std::string_view logical) {
  struct Condition {
    int depth;     // of brackets, at its start
    bool dead;     // in the first branch of `#if 0`
    bool skipped;  // in a later branch, after one that changed the depth
  };
  std::vector<Condition> open;
  std::vector<CodeToken> tokens;
  int depth = 0;
  for (const SourceLine& line : lines_of(logical)) {
    if (const std::string_view name = line.directive(); !name.empty()) {
      if (name.starts_with("if")) open.push_back({depth, line.size() == 3 && line[2] == "0", false});
      if (open.empty()) continue;
      if (name.starts_with("el")) open.back() = {open.back().depth, false, depth != open.back().depth};
      if (name == "endif") open.pop_back();
      continue;
    }
    if (std::ranges::any_of(open, &Condition::dead)) continue;
    const bool skipped = std::ranges::any_of(open, &Condition::skipped);
    for (const std::string_view& token : line) {
      const char* end = token.data() + token.size();
      if (skipped) {
        if (!tokens.empty()) tokens.back().end = end;
      } else if (token == ":" && !tokens.empty() && tokens.back().text == ":" && tokens.back().end == token.data()) {
        tokens.back() = {{token.data() - 1, 2}, end, tokens.back().starts_line};
      } else {
        tokens.push_back({token, end, &token == line.data()});
        depth += bracket_step(token);
      }
    }
  }
  return tokens;
}

std::vector<CodeItem> declarations_in(CodeTokens tokens, const std::function<MacroKind(std::string_view)>& macro_kind) {
  return Cutter(tokens, macro_kind).cut(0, tokens.size(), 0);
}

}  // namespace shapejit::detail
