#include "op/defined/signature.hpp"

#include <algorithm>
#include <charconv>

#include "core/error.hpp"
#include "op/formula.hpp"
#include "op/notation_text.hpp"

namespace shapejit::detail {
namespace {

void check_default(const WrittenParameter& scalar) {
  const std::string& word = scalar.fallback;
  std::int64_t whole = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), whole);
  const bool fits = scalar.kind == Argument::Kind::flag   ? word == "true" || word == "false"
                    : scalar.kind == Argument::Kind::real ? parse_number(word).has_value()
                                                          : error == std::errc() && end == word.data() + word.size();
  if (!fits) reject("the default of {} is '{}', which is not of its type", scalar.name, word);
}

// "float", "int = 3" or "Peers".
void parse_scalar(WrittenParameter& made, std::string body) {
  const auto fallback = split_off(body, "=");
  made.is_peers = body == "Peers";
  if (!made.is_peers && body != "int" && body != "float" && body != "bool") {
    reject("{} is '{}', but must be int, float, bool, Peers, or a tensor such as 'T[n, H]'", made.name, body);
  }
  if (made.optional || made.role != Argument::Role::input)
    reject("{} is no tensor, so it cannot be an output, or have a '?' or a '!'", made.name);
  made.kind = body == "int" ? Argument::Kind::integer : body == "float" ? Argument::Kind::real : Argument::Kind::flag;
  if (made.kind == Argument::Kind::real && is_capitalised(made.name))
    reject("{} is a float, which is never compiled in; name it in lower case, or make it a constant", made.name);
  if (!fallback) return;
  if (made.is_peers) reject("{} stands for a group, so it has no default", made.name);
  made.fallback = lowercase(*fallback);
  check_default(made);
}

// "T[n, H]" or "T=f32|bf16[..., n, H] strided aligned".
void parse_tensor(WrittenParameter& made, std::string body, WrittenSignature& all) {
  std::string axes = split_off(body, "[").value_or("");
  const auto qualifiers = split_off(axes, "]");
  if (!qualifiers) reject("the axes of {} have no ']'", made.name);
  for (const std::string& word : split(*qualifiers, ' ')) {
    if (!word.empty() && word != "strided" && word != "aligned")
      reject("'{}' follows the axes of {}, where only 'strided', 'aligned' or a comma may", word, made.name);
    made.strided = made.strided || word == "strided";
    made.aligned = made.aligned || word == "aligned";
  }
  if (made.strided && made.role == Argument::Role::output) reject("{} is an output, so it is contiguous", made.name);

  std::erase(body, ' ');
  if (const auto choices = split_off(body, "=")) {
    if (!is_capitalised(body) || !all.choices.emplace(body, *choices).second)
      reject("{}: only a type in capitals has choices, and only once, as in 'T=f32|bf16[n]'", made.name);
  }
  if (body.empty() || (is_capitalised(body) && !is_plain_name(body)))
    reject("{} needs a type before its axes, such as T or f32", made.name);
  made.type = body;

  made.axes = split_at_commas(axes);
  const bool has_leading = !made.axes.empty() && made.axes[0] == "...";
  if (std::ranges::count(made.axes, "...") > (has_leading ? 1 : 0) || (has_leading && made.axes.size() == 1))
    reject("{}: '...' comes first, and is flattened into the size after it, as in 'T[..., n, H]'", made.name);
  if (made.axes.size() > Dims::kMax) reject("{} has {} axes, but may have {}", made.name, made.axes.size(), Dims::kMax);
  for (const std::string& axis : std::span(made.axes).subspan(has_leading ? 1 : 0)) parse_formula(axis);
}

void parse_parameter(std::string name, Argument::Role role, WrittenSignature& all) {
  const auto body = split_off(name, ":");
  if (!body) reject("'{}' needs a name and a type, as in 'x: T[n, H]' or 'by: float'", name);
  WrittenParameter made{.name = {}, .role = role};
  for (; name.ends_with('?') || name.ends_with('!'); name.pop_back()) {
    if (role == Argument::Role::output) reject("{} is an output, so it has no '?' or '!'", name);
    made.optional = made.optional || name.back() == '?';
    if (name.back() == '!') made.role = Argument::Role::updated;
  }
  if (!is_plain_name(name)) reject("'{}' is no name; use letters, digits and '_'", name);
  for (const WrittenParameter& other : all.parameters) {
    if (lowercase(other.name) == lowercase(name)) reject("{} is there twice, whatever its letter case", name);
  }
  made.name = name;
  body->find('[') != std::string::npos ? parse_tensor(made, *body, all) : parse_scalar(made, *body);
  all.parameters.push_back(std::move(made));
}

}  // namespace

bool is_plain_name(std::string_view word) {
  return !word.empty() && !is_digit(word[0]) && std::ranges::all_of(word, is_word_letter);
}

WrittenSignature parse_signature(std::string_view signature) {
  std::string inputs = on_one_line(signature);
  const std::string outputs = split_off(inputs, "->").value_or("");
  WrittenSignature all;
  for (const std::string& part : split_at_commas(inputs)) parse_parameter(part, Argument::Role::input, all);
  for (const std::string& part : split_at_commas(outputs)) parse_parameter(part, Argument::Role::output, all);
  return all;
}

}  // namespace shapejit::detail
