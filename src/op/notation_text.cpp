#include "op/notation_text.hpp"

#include <algorithm>

namespace shapejit::detail {

std::string on_one_line(std::string_view words) {
  std::string line(words);
  std::ranges::replace_if(line, [](char letter) { return letter == '\n' || letter == '\r' || letter == '\t'; }, ' ');
  line.erase(line.find_last_not_of(' ') + 1);
  return line.erase(0, line.find_first_not_of(' '));
}

std::optional<std::string> split_off(std::string& words, std::string_view mark) {
  const auto at = words.find(mark);
  if (at == std::string::npos) return std::nullopt;
  std::string rest = on_one_line(std::string_view(words).substr(at + mark.size()));
  words = on_one_line(std::string_view(words).substr(0, at));
  return rest;
}

std::vector<std::string> split_at_commas(std::string_view words) {
  std::vector<std::string> parts(1);
  int depth = 0;
  for (const char letter : words) {
    depth += letter == '(' || letter == '[' ? 1 : letter == ')' || letter == ']' ? -1 : 0;
    letter == ',' && depth == 0 ? parts.emplace_back() : parts.back() += letter;
  }
  std::ranges::transform(parts, parts.begin(), on_one_line);
  if (parts.back().empty()) parts.pop_back();
  return parts;
}

}  // namespace shapejit::detail
