#include "jit/macros.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "core/text.hpp"

namespace shapejit::detail {
namespace {

constexpr std::size_t kMostSteps = 1'000'000;
constexpr int kDeepestArgument = 100;

struct TooManySteps {};

struct Piece : SourceToken {
  bool spent = false;  // it was met within its own expansion, and so stays as it is
  bool ends = false;   // no token, but the end of the expansion of the macro `text`
};
using Pieces = std::vector<Piece>;

std::string spelling_of(const auto& tokens) {
  std::string all;
  for (const SourceToken& token : tokens) all.append(token.spaced && !all.empty() ? " " : "").append(token.text);
  return all;
}

// Expands as a preprocessor does, and then again for each other choice among the definitions that it met.
class Expander {
 public:
  Expander(const std::map<std::string, std::map<std::string, Macro>>& macros, const std::set<std::string>* only)
      : macros_(macros), only_(only) {}

  bool choose_again() {
    while (!choices_.empty() && ++choices_.back().taken == choices_.back().among.size()) choices_.pop_back();
    return !choices_.empty();
  }

  Pieces expand(const Pieces& input, int depth) {
    if (depth > kDeepestArgument) throw TooManySteps();
    Pieces ahead(input.rbegin(), input.rend()), done;
    while (reach_token(ahead)) {
      Piece token = take(ahead);
      const bool wanted = depth > 0 || only_ == nullptr || only_->contains(token.text);
      const Macro* macro = wanted && !token.spent && is_identifier(token.text) ? chosen(token.text) : nullptr;
      if (macro == nullptr || (macro->parameters && !(reach_token(ahead) && ahead.back().text == "("))) {
        done.push_back(std::move(token));
        continue;
      }
      const auto arguments = macro->parameters ? take_arguments(*macro, ahead) : std::vector<Pieces>();
      Pieces body = substitute(*macro, macro->body, arguments, depth);
      if (!body.empty()) body[0].spaced = token.spaced;
      active_.insert(token.text);
      token.ends = true;
      ahead.push_back(std::move(token));
      ahead.insert(ahead.end(), body.rbegin(), body.rend());
    }
    return done;
  }

 private:
  struct Choice {
    std::string name;
    std::vector<const Macro*> among;  // null stands for no definition
    std::size_t taken = 0;
  };

  [[nodiscard]] std::vector<const Macro*> meanings_of(const std::string& name) const {
    std::vector<const Macro*> among;
    const std::string stem = name.substr(0, name.find(kAnyNumber));
    for (auto at = macros_.lower_bound(stem); at != macros_.end() && at->first.starts_with(stem); ++at) {
      if (!fits_pattern(name, at->first)) continue;
      for (const auto& definition : at->second) among.push_back(&definition.second);
    }
    // One that takes arguments would leave its parentheses, which name no header.
    if (!among.empty() && std::ranges::all_of(among, [](const Macro* macro) { return macro->parameters.has_value(); }))
      return among;
    const bool foreign = name.starts_with('_') || (among.empty() && std::ranges::none_of(name, is_lower));
    if (foreign && !asks_for_a_file(name)) among.push_back(&any_number_);
    among.push_back(nullptr);
    return among;
  }

  const Macro* chosen(const std::string& name) {
    auto choice = std::ranges::find(choices_, name, &Choice::name);
    if (choice == choices_.end()) choice = choices_.insert(choice, {.name = name, .among = meanings_of(name)});
    return choice->among[choice->taken];
  }

  bool reach_token(Pieces& ahead) {
    for (; !ahead.empty() && ahead.back().ends; ahead.pop_back()) active_.erase(active_.find(ahead.back().text));
    return !ahead.empty();
  }

  Piece take(Pieces& ahead) {
    Piece token = std::move(ahead.back());
    ahead.pop_back();
    steps_ += 1 + token.text.size() / 64;
    if (steps_ > kMostSteps) throw TooManySteps();
    token.spent = token.spent || active_.contains(token.text);
    return token;
  }

  std::vector<Pieces> take_arguments(const Macro& macro, Pieces& ahead) {
    std::vector<Pieces> arguments(1);
    take(ahead);
    for (int open = 1; reach_token(ahead);) {
      Piece token = take(ahead);
      open += token.text == "(" ? 1 : token.text == ")" ? -1 : 0;
      if (open == 0) break;
      if (token.text == "," && open == 1 && !(macro.variadic && arguments.size() == macro.parameters->size())) {
        arguments.emplace_back();
      } else {
        arguments.back().push_back(std::move(token));
      }
    }
    arguments.resize(macro.parameters->size());
    return arguments;
  }

  // What body[at] stands for. Moves `at` to the last token that it takes.
  Pieces operand(const Macro& macro, std::span<const SourceToken> body, std::size_t& at,
                 const std::vector<Pieces>& arguments, bool as_written, int depth) {
    const SourceToken& token = body[at];
    if (!macro.parameters) return {{token}};
    if (token.text == "#" && at + 1 < body.size())
      return {{{.text = '"' + spelling_of(operand(macro, body, ++at, arguments, true, depth + 1)) + '"'}}};
    if (token.text == "__VA_OPT__" && macro.variadic && at + 2 < body.size()) {
      const std::size_t first = ++at + 1;
      for (int open = 1; open > 0 && at + 1 < body.size();) {
        const std::string& inner = body[++at].text;
        open += inner == "(" ? 1 : inner == ")" ? -1 : 0;
      }
      if (expand(arguments.back(), depth + 1).empty()) return {};
      return substitute(macro, body.subspan(first, at - first), arguments, depth + 1);
    }
    const auto named = std::ranges::find(*macro.parameters, token.text);
    if (named == macro.parameters->end()) return {{token}};
    const Pieces& argument = arguments[static_cast<std::size_t>(named - macro.parameters->begin())];
    return as_written ? argument : expand(argument, depth + 1);
  }

  Pieces substitute(const Macro& macro, std::span<const SourceToken> body, const std::vector<Pieces>& arguments,
                    int depth) {
    Pieces result;
    bool has_left = false;  // whether a ## here would have a token before it
    for (std::size_t at = 0; at < body.size(); ++at) {
      const bool pasted = body[at].text == "##" && at + 1 < body.size();
      if (pasted) ++at;
      const bool spaced = body[at].spaced && !pasted;
      const bool as_written = pasted || (at + 1 < body.size() && body[at + 1].text == "##");
      Pieces next = operand(macro, body, at, arguments, as_written, depth);
      const bool joins = pasted && has_left;
      has_left = joins || !next.empty();
      if (joins && result.back().text == ",") {  // `, ## __VA_ARGS__`
        if (next.empty()) result.pop_back();
        has_left = !next.empty();
      } else if (joins && !next.empty()) {
        result.back().text += next[0].text;
        result.back().spent = false;
        next.erase(next.begin());
      } else if (!next.empty()) {
        next[0].spaced = spaced;
      }
      result.insert(result.end(), next.begin(), next.end());
    }
    return result;
  }

  const std::map<std::string, std::map<std::string, Macro>>& macros_;
  const std::set<std::string>* only_;
  Macro any_number_{.parameters = {}, .body = {{.text = {kAnyNumber}}}};
  std::vector<Choice> choices_;  // in the order met
  std::multiset<std::string> active_;
  std::size_t steps_ = 0;
};

}  // namespace

bool fits_pattern(std::string_view pattern, std::string_view name) {
  const auto at = pattern.find(kAnyNumber);
  if (at == std::string_view::npos) return pattern == name;
  if (name.size() <= at || !name.starts_with(pattern.substr(0, at)) || !is_digit(name[at])) return false;
  for (std::size_t end = at; end < name.size() && is_word_letter(name[end]); ++end) {
    if (fits_pattern(pattern.substr(at + 1), name.substr(end + 1))) return true;
  }
  return false;
}

void Macros::define(const SourceTokens& operands) {
  if (operands.empty()) return;
  Macro macro;
  auto at = operands.begin() + 1;
  if (at != operands.end() && at->text == "(" && !at->spaced) {
    std::vector<std::string>& parameters = macro.parameters.emplace();
    for (++at; at != operands.end() && at->text != ")"; ++at) {
      macro.variadic = at->text == "...";
      if (is_identifier(at->text)) parameters.push_back(at->text);
      if (macro.variadic && !is_identifier(at[-1].text)) parameters.emplace_back("__VA_ARGS__");
    }
    if (at++ == operands.end()) return;
  }
  macro.body.assign(at, operands.end());
  by_name_[operands[0].text].emplace(spelling_of(operands), std::move(macro));
}

std::set<std::string> Macros::asking_for_files() const {
  std::set<std::string> names;
  const auto asks = [&](const SourceToken& token) { return asks_for_a_file(token.text) || names.contains(token.text); };
  for (std::size_t before = SIZE_MAX; std::exchange(before, names.size()) != names.size();) {
    for (const auto& [name, definitions] : by_name_) {
      for (const auto& definition : definitions) {
        if (!asks_for_a_file(name) && std::ranges::any_of(definition.second.body, asks)) names.insert(name);
      }
    }
  }
  return names;
}

std::optional<std::vector<SourceTokens>> Macros::expansions(const SourceTokens& tokens,
                                                            const std::set<std::string>* only) const {
  const auto input = mapped<Piece>(tokens, [](const SourceToken& token) { return Piece{token}; });
  std::vector<SourceTokens> results;
  Expander expander(by_name_, only);
  try {
    do {
      const Pieces result = expander.expand(input, 0);
      results.emplace_back(result.begin(), result.end());
    } while (expander.choose_again());
  } catch (const TooManySteps&) {
    return std::nullopt;
  }
  return results;
}

}  // namespace shapejit::detail
