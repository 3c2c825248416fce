#include "jit/constant_macros.hpp"

#include <algorithm>
#include <set>

#include "core/error.hpp"
#include "jit/specialise.hpp"

namespace shapejit::detail {
namespace {

// The words that conditions ask about, themselves or through macros.
class AskedWords {
 public:
  explicit AskedWords(const std::vector<Directive>& directives) {
    for (const auto& [name, operands] : directives) {
      if (name == "define" && !operands.empty()) macros_.emplace(operands[0].text, &operands);
      if (name == "if" || name == "elif") read(operands, 0, 0);
      if (name.ends_with("def") && name != "undef" && !operands.empty()) if_defined.insert(operands[0].text);
    }
    while (!unread_.empty()) {
      const auto [first, last] = macros_.equal_range(unread_.back());
      unread_.pop_back();
      for (auto macro = first; macro != last; ++macro) {
        const SourceTokens& tokens = *macro->second;
        const bool takes = tokens.size() > 1 && tokens[1].text == "(" && !tokens[1].spaced;
        const auto body = takes ? std::ranges::find(tokens, ")", &SourceToken::text) - tokens.begin() : 1;
        read(tokens, 1, static_cast<std::size_t>(body));
      }
    }
  }

  [[nodiscard]] bool is_macro(const std::string& word) const { return macros_.contains(word); }

  std::set<std::string> for_value, if_defined;

 private:
  // A macro's parameters stand from `parameters` up to `body`.
  void read(const SourceTokens& tokens, std::size_t parameters, std::size_t body) {
    for (std::size_t i = body; i < tokens.size(); ++i) {
      const std::string& word = tokens[i].text;
      const auto is_it = [&](const SourceToken& token) { return token.text == word; };
      if (!is_identifier(word) || std::any_of(tokens.data() + parameters, tokens.data() + body, is_it)) continue;
      const std::size_t back = i > 1 && tokens[i - 1].text == "(" ? 2 : 1;
      if (i >= back && tokens[i - back].text == "defined") {
        if_defined.insert(word);
      } else if (for_value.insert(word).second) {
        unread_.push_back(word);
      }
    }
  }

  std::multimap<std::string, const SourceTokens*> macros_;
  std::vector<std::string> unread_;
};

// `#define N 3` under no condition would take the place of another value that was given for N.
void check_not_overridden(const KernelSpec& spec) {
  int depth = 0;
  for (const auto& [name, operands] : directives_of(spec.source)) {
    depth += name.starts_with("if") ? 1 : name == "endif" ? -1 : 0;
    if (depth > 0 || name != "define" || operands.size() != 2) continue;
    const auto constant = std::ranges::find(spec.constants, operands[0].text, &Constant::name);
    if (constant == spec.constants.end()) continue;
    const auto own = parse_number(operands[1].text), given = parse_number(describe(constant->value));
    if (own && given && own != given) {
      reject("{0}: the constant {1} is {2}, but the source has `#define {1} {3}`; put that under `#ifndef {1}`",
             safe_name(spec), constant->name, describe(constant->value), operands[1].text);
    }
  }
}

}  // namespace

std::map<std::string, std::string> constant_macros(const KernelSpec& spec, const std::vector<Directive>& directives) {
  if (spec.constants.empty()) return {};
  check_not_overridden(spec);
  const AskedWords asked(directives);
  std::map<std::string, std::string> macros;
  for (const auto& [name, value] : spec.constants) {
    const std::optional<std::string> integer = integer_literal(value);
    if (asked.for_value.contains(name)) {
      if (!integer) {
        reject(
            "{}: an #if needs the value of the constant {}, which is {}, but takes only integers; use `if constexpr`",
            safe_name(spec), name, describe(value));
      }
    } else if (!asked.if_defined.contains(name) || (integer == "false" && !asked.is_macro(name))) {
      continue;  // false switches `#ifdef NAME` off, unless the source would then give NAME a default
    }
    macros[name] = integer.value_or(name);
  }
  return macros;
}

}  // namespace shapejit::detail
