// Formatting and small text helpers. fmt's formatting code is compiled once, in text.cpp.
#pragma once

#include <fmt/core.h>

#include <charconv>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shapejit::detail {

std::string format_erased(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string text(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  return format_erased(pattern, fmt::make_format_args(arguments...));
}

// "1 block", "2 blocks".
template <class Count>
std::string counted(Count count, std::string_view noun) {
  return text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// Classes of characters. Those of <cctype> change with the locale.
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
constexpr bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool is_word_letter(char c) { return is_digit(c) || is_lower(c) || is_upper(c) || c == '_'; }
constexpr bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }

std::string lowercase(std::string_view word);
std::string join(std::span<const std::string> parts, std::string_view separator);
// "a, b or c".
std::string one_of(std::span<const std::string> choices);

std::vector<std::string> split(std::string_view whole, char separator);

// A value for each item, by a function or a member.
template <class Value, class Items, class ValueOf>
std::vector<Value> mapped(const Items& items, ValueOf value_of) {
  std::vector<Value> values;
  values.reserve(items.size());
  for (const auto& item : items) values.emplace_back(std::invoke(value_of, item));
  return values;
}

template <class Items, class TextOf>
std::vector<std::string> texts_of(const Items& items, TextOf text_of) {
  return mapped<std::string>(items, text_of);
}

// The keys of a map, for a message that lists them.
template <class Map>
std::vector<std::string> names_in(const Map& map) {
  return texts_of(map, &Map::value_type::first);
}

// As one word of a shell command that a message suggests. A path that looks like an option gets "./" before it.
std::string shell_word(const std::string& word);

// The one of `names` that the fewest edits make of `word`, whatever their letter case.
std::string nearest(std::string_view word, std::span<const std::string> names);

// None unless all of `word` is a number.
template <class Number = double>
std::optional<Number> parse_number(std::string_view word) {
  Number value{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(value) : std::nullopt;
}

// None for a variable that is unset or empty.
std::optional<std::string> environment(const char* name);

// The message for an errno value.
std::string system_message(int code);

}  // namespace shapejit::detail
