#include "jit/directives.hpp"

#include <utility>

#include "core/text.hpp"

namespace shapejit::detail {
namespace {

constexpr std::string_view kBlanks{" \t\f\v\0", 5};

bool is_identifier_letter(char c) { return is_word_letter(c) || c == '$' || !is_ascii(c); }

class Lexer {
 public:
  explicit Lexer(std::string_view lines) : rest_(lines) {}

  [[nodiscard]] bool at_end() const { return rest_.empty(); }

  // Takes a line, and returns its tokens after the '#'; none if it has no such start.
  SourceTokens take_line() {
    SourceTokens tokens;
    bool first = true, directive = false;
    for (bool spaced = skip_space(); !rest_.empty() && rest_[0] != '\n'; spaced = skip_space()) {
      std::string_view token = take(rest_.substr(0, token_length(wants_header(tokens))).size());
      if (token.starts_with("%:")) token = token.size() == 2 ? "#" : "##";
      if (directive) tokens.push_back({.text = std::string(token), .spaced = spaced});
      if (std::exchange(first, false)) directive = token == "#";
    }
    take(1);
    return tokens;
  }

  // Takes any line.
  SourceLine take_views() {
    SourceLine line;
    for (skip_space(); !rest_.empty() && rest_[0] != '\n'; skip_space())
      line.push_back(take(token_length(line.size() == 2 && reads_a_file(line.directive()))));
    take(1);
    return line;
  }

 private:
  static bool wants_header(const SourceTokens& before) {
    if (before.size() == 1) return reads_a_file(before[0].text);
    return before.size() > 2 && before[0].text != "define" && before.back().text == "(" &&
           asks_for_a_file(before[before.size() - 2].text);
  }

  std::string_view take(std::size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  [[nodiscard]] std::size_t through(std::string_view end, std::size_t from) const {
    const auto at = rest_.find(end, from);
    return at == std::string_view::npos ? rest_.size() : at + end.size();
  }

  bool skip_space() {
    for (const std::size_t before = rest_.size();;) {
      take(rest_.find_first_not_of(kBlanks));
      if (rest_.starts_with("//")) take(rest_.find('\n'));
      if (!rest_.starts_with("/*")) return rest_.size() != before;
      take(through("*/", 2));
    }
  }

  // One that is not closed ends with its line.
  [[nodiscard]] std::size_t quoted_length(char close, bool escapes) const {
    std::size_t at = 1;
    for (; at < rest_.size() && rest_[at] != '\n'; at += escapes && rest_[at] == '\\' ? 2U : 1U) {
      if (rest_[at] == close) return at + 1;
    }
    return at;
  }

  [[nodiscard]] std::size_t word_length() const {
    const bool number = is_digit(rest_[0]);
    std::size_t at = 1;
    while (at < rest_.size() &&
           (is_identifier_letter(rest_[at]) || (number && (rest_[at] == '.' || rest_[at] == '\''))))
      ++at;
    const std::string_view word = rest_.substr(0, at);
    const bool raw = word == "R" || word == "LR" || word == "uR" || word == "UR" || word == "u8R";
    if (!raw || rest_.substr(at, 1) != "\"") return at;
    const auto open = rest_.find_first_of("( \n", at);
    if (open == std::string_view::npos || rest_[open] != '(') return at;
    return through(std::string(")").append(rest_.substr(at + 1, open - at - 1)) + '"', open);
  }

  [[nodiscard]] std::size_t token_length(bool header) const {
    const char letter = rest_[0];
    if (header && letter == '<') return quoted_length('>', false);
    if (letter == '"' || letter == '\'') return quoted_length(letter, !header);
    if (is_identifier_letter(letter)) return word_length();
    for (const std::string_view mark : {"%:%:", "%:", "##", "..."}) {
      if (rest_.starts_with(mark)) return mark.size();
    }
    return 1;
  }

  std::string_view rest_;
};

}  // namespace

std::string logical_lines(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  std::string lines;
  lines.reserve(source.size());
  std::size_t start = 0;   // of the present physical line
  std::size_t joined = 0;  // line ends that the present logical line has lost
  for (std::size_t at = 0; at < source.size(); ++at) {
    if (source[at] != '\n' && source[at] != '\r') {
      lines += source[at];
      continue;
    }
    if (source.substr(at, 2) == "\r\n") ++at;
    const auto last = std::string_view(lines).substr(start).find_last_not_of(kBlanks);
    if (last != std::string_view::npos && lines[start + last] == '\\') {
      lines.resize(start + last);
      ++joined;
    } else {
      lines.append(1 + std::exchange(joined, 0), '\n');
    }
    start = lines.size();
  }
  return lines;
}

std::vector<SourceLine> lines_of(std::string_view logical) {
  std::vector<SourceLine> lines;
  for (Lexer lexer(logical); !lexer.at_end();) {
    if (SourceLine line = lexer.take_views(); !line.empty()) lines.push_back(std::move(line));
  }
  return lines;
}

bool is_identifier(std::string_view token) {
  return !token.empty() && !is_digit(token[0]) && is_identifier_letter(token[0]) && !token.ends_with('"');
}

bool reads_a_file(std::string_view directive) {
  return directive == "include" || directive == "include_next" || directive == "import" || directive == "embed";
}

bool asks_for_a_file(std::string_view token) { return token.starts_with("__has_include") || token == "__has_embed"; }

std::vector<Directive> directives_of(std::string_view source) {
  const std::string lines = logical_lines(source);
  std::vector<Directive> directives;
  int dead = 0;  // the depth of conditions within an `#if 0`
  for (Lexer lexer(lines); !lexer.at_end();) {
    SourceTokens tokens = lexer.take_line();
    if (tokens.empty()) continue;
    std::string name = std::move(tokens[0].text);
    tokens.erase(tokens.begin());
    if (dead > 0 ? name.starts_with("if") : name == "if" && tokens.size() == 1 && tokens[0].text == "0") ++dead;
    if (dead > 0 && (name == "endif" || (dead == 1 && name.starts_with("el")))) --dead;
    if (dead == 0) directives.push_back({.name = std::move(name), .operands = std::move(tokens)});
  }
  return directives;
}

}  // namespace shapejit::detail
