#include "core/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <system_error>
#include <tuple>
#include <utility>

#include "core/c_locale.hpp"

namespace shapejit::detail {
namespace {

std::size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i)
      diagonal = std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == b[i - 1] ? 0 : 1)}));
  }
  return row.back();
}

}  // namespace

std::string format_erased(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string lowercase(std::string_view word) {
  std::string result(word);
  for (char& letter : result) letter = is_upper(letter) ? static_cast<char>(letter - 'A' + 'a') : letter;
  return result;
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string one_of(std::span<const std::string> choices) {
  if (choices.size() < 2) return join(choices, "");
  return join(choices.first(choices.size() - 1), ", ") + " or " + choices.back();
}

std::vector<std::string> split(std::string_view whole, char separator) {
  std::vector<std::string> parts;
  for (std::size_t start = 0; start <= whole.size(); start += parts.back().size() + 1)
    parts.emplace_back(whole.substr(start, whole.find(separator, start) - start));
  return parts;
}

std::string shell_word(const std::string& word) {
  if (word.starts_with('-')) return shell_word("./" + word);
  const auto is_plain = [](char letter) {
    return is_word_letter(letter) || std::string_view("/.-+").find(letter) != std::string_view::npos;
  };
  return std::ranges::all_of(word, is_plain) ? word : "'" + join(split(word, '\''), R"('\'')") + "'";
}

// A name that the word begins comes first. Of equally near ones, that with the same initial does: "batch" is B.
std::string nearest(std::string_view word, std::span<const std::string> names) {
  const std::string wanted = lowercase(word.substr(0, 100));
  const auto cost = [&](const std::string& name) {
    const std::string other = lowercase(name);
    return std::tuple(wanted.size() < 3 || !other.starts_with(wanted), edit_distance(wanted, other),
                      wanted[0] != other[0]);
  };
  return names.empty() ? "" : *std::ranges::min_element(names, {}, cost);
}

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string system_message(int code) {
  const CLocale untranslated;
  return std::generic_category().message(code);
}

}  // namespace shapejit::detail
