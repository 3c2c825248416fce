#include <cmath>

#include "core/error.hpp"
#include "shapejit/operators.hpp"

namespace shapejit {
namespace detail {
namespace {

std::int64_t distance_in(const std::string& key, std::string word) {
  std::erase_if(word, [](char letter) {
    return letter == ' ' || letter == '[' || letter == ']' || letter == '(' || letter == ')';
  });
  const double number = parse_number(word).value_or(0.5);
  if (number != std::floor(number) || std::abs(number) > 0x1p48)
    reject("{} holds '{}', but must hold whole numbers within 2^48 of zero", key, word);
  return static_cast<std::int64_t>(number);
}

}  // namespace

}  // namespace detail

std::map<std::string, View> views_of(const Shape& shape) {
  using namespace detail;
  std::map<std::string, View> views;
  for (const auto& [key, word] : shape) {
    const auto dot = key.find('.');
    if (dot == std::string::npos) continue;
    const std::string name = lowercase(key.substr(0, dot));
    const std::string part = lowercase(key.substr(dot + 1));
    View& view = views[name];
    if (part == "strides") {
      view.strides = Dims(mapped<std::int64_t>(split(word, ','), std::bind_front(distance_in, key)));
    } else if (part == "offset") {
      view.offset = distance_in(key, word);
    } else if (part == "base") {
      view.base = lowercase(word);
    } else if (part != "dtype") {
      reject("there is no key '{}' (did you mean {}.{}?); a tensor has strides, offset, base and dtype", key, name,
             nearest(part, std::array<std::string, 4>{"strides", "offset", "base", "dtype"}));
    }
  }
  for (const auto& [name, view] : views) {
    if (const auto base = views.find(view.base); base != views.end() && !base->second.base.empty())
      reject("{}.base is {}, which has a base itself; name a tensor that has none", name, view.base);
  }
  return views;
}

}  // namespace shapejit
