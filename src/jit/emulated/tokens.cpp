#include "jit/emulated/tokens.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace shapejit::detail {
namespace {

std::size_t length_of_quoted(std::string_view rest) {
  std::size_t end = 1;
  while (end < rest.size() && rest[end] != rest[0] && rest[end] != '\n') end += rest[end] == '\\' ? 2 : 1;
  return end + 1;
}

std::size_t length_of_token(std::string_view rest) {
  if (rest[0] == '"' || rest[0] == '\'') return length_of_quoted(rest);
  const bool number = is_digit(rest[0]);
  std::size_t end = 0;
  while (end < rest.size() && (is_word_letter(rest[end]) || (number && rest[end] == '\''))) ++end;
  if (end == 0) return 1;
  if (rest[end - 1] != 'R' || !rest.substr(end).starts_with('"')) return end;
  const std::string closing = ")" + std::string(rest.substr(end + 1, rest.find('(') - end - 1)) + '"';
  return std::min(rest.find(closing), rest.size()) + closing.size();
}

}  // namespace

EditedTokens::EditedTokens(std::string_view source) : source_(source) {
  for (std::size_t at = 0; (at = source.find_first_not_of(" \t\r\n", at)) != std::string_view::npos;) {
    const std::string_view rest = source.substr(at);
    const std::string_view part = rest.substr(0, rest[0] == '#' ? rest.find('\n') : length_of_token(rest));
    if (rest[0] != '#') tokens_.push_back(part);
    if (part.starts_with("#pragma unroll")) edit_of(part).text.clear();
    at += part.size();
  }
}

std::size_t EditedTokens::after_group(std::size_t i) const {
  for (int open = 0; i < size();) {
    const char mark = tokens_[i++][0];
    open += mark == '(' || mark == '[' || mark == '{' ? 1 : mark == ')' || mark == ']' || mark == '}' ? -1 : 0;
    if (open <= 0) return i;
  }
  return i + 1;
}

std::string EditedTokens::joined(std::size_t first, std::size_t end) const {
  std::string line;
  for (std::size_t i = first; i < std::min(end, size()); ++i) {
    if (i > first && tokens_[i - 1].end() != tokens_[i].begin()) line += ' ';
    line += tokens_[i];
  }
  return line;
}

EditedTokens::Edit& EditedTokens::edit_of(std::string_view part) {
  const Edit none{.length = part.size(), .text = std::string(part)};
  return edits_.try_emplace(static_cast<std::size_t>(part.data() - source_.data()), none).first->second;
}

void EditedTokens::replace(std::size_t i, std::string text) {
  if (i < size()) edit_of(tokens_[i]).text = std::move(text);
}

void EditedTokens::prefix(std::size_t i, const std::string& text) {
  if (i < size()) edit_of(tokens_[i]).before += " " + text + " ";
}

void EditedTokens::erase(std::size_t first, std::size_t end) {
  for (std::size_t i = first; i < end; ++i) replace(i, "");
}

std::string EditedTokens::edited() const {
  std::string result;
  std::size_t copied = 0;
  for (const auto& [offset, edit] : edits_) {
    result.append(source_.substr(copied, offset - copied)).append(edit.before).append(edit.text);
    copied = offset + edit.length;
  }
  return result.append(source_.substr(copied));
}

}  // namespace shapejit::detail
