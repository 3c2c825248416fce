#include "ops/shape_reader.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace shapejit::detail {

ShapeReader::ShapeReader(std::string_view op, const Shape& shape, std::initializer_list<std::string_view> keys)
    : op_(op) {
  for (const auto& [key, value] : shape) {
    const std::string word = lowercase(key);
    const auto is_key = [&](std::string_view known) { return lowercase(known) == word; };
    if (std::ranges::none_of(keys, is_key) && !is_key("heap_bytes") && key.find('.') == std::string::npos) {
      std::vector<std::string> names(keys.begin(), keys.end());
      const std::string listed = join(names, ", ");
      names.insert(names.end(), {"ranks", "heap_bytes", "arch", "format"});
      reject("{}: there is no key '{}' (did you mean {}?); the keys are {}", op, key, nearest(key, names), listed);
    }
    if (!values_.emplace(word, value).second) reject("{}: the key '{}' is given twice", op, key);
  }
}

std::optional<std::string> ShapeReader::find(std::string_view key) const {
  const auto found = values_.find(lowercase(key));
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

std::int64_t ShapeReader::size(std::string_view key) const {
  const auto word = find(key);
  if (!word) reject("{}: {} is missing; give it as {}=<number>", op_, key, key);
  const double number = parse_number(*word).value_or(-1);
  const bool whole = number >= 0 && number <= 0x1p48 && number == std::floor(number);
  if (!whole) reject("{}: {} is '{}', but must be a whole number from 0 to 2^48", op_, key, *word);
  return static_cast<std::int64_t>(number);
}

double ShapeReader::number(std::string_view key, double otherwise) const {
  const auto word = find(key);
  if (!word) return otherwise;
  const auto value = parse_number(*word);
  if (!value) reject("{}: {} is '{}', but must be a number", op_, key, *word);
  return *value;
}

DType ShapeReader::dtype(std::string_view key, DType otherwise) const {
  const auto word = find(key);
  return word ? parse_dtype(*word) : otherwise;
}

bool ShapeReader::flag(std::string_view key, bool otherwise) const {
  const auto given = find(key);
  if (!given) return otherwise;
  const std::string word = lowercase(*given);
  if (word == "true" || word == "yes" || word == "1") return true;
  if (word == "false" || word == "no" || word == "0") return false;
  reject("{}: {} is '{}', but must be true or false", op_, key, *given);
}

void check_ranks(std::string_view op, int ranks, int most) {
  if (ranks < 1 || ranks > most)
    reject("{}: {} ranks were asked for, but it runs on {}", op, ranks, most == 1 ? "one" : text("1 to {}", most));
}

}  // namespace shapejit::detail

shapejit::GroupOptions shapejit::group_options_of(const Shape& shape) {
  GroupOptions options;
  for (const auto& [key, word] : shape) {
    if (detail::lowercase(key) == "heap_bytes") options.heap_bytes = parse_bytes(word);
  }
  return options;
}
