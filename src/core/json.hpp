// JSON whose objects keep their order.
#pragma once

#include <nlohmann/json.hpp>

#include "core/c_locale.hpp"

namespace shapejit::detail {

using Json = nlohmann::ordered_json;
using IgnoredEvents = nlohmann::detail::json_sax_acceptor<Json>;  // a base for Json::sax_parse

// The parser reads numbers with strtod.
inline Json parse_json(std::string_view bytes, const Json::parser_callback_t& watch = nullptr) {
  const CLocale plain;
  return Json::parse(bytes, watch);
}

inline std::string one_line(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

// With U+FFFD for the bytes that are not.
inline std::string valid_utf8(std::string_view bytes) { return parse_json(one_line(bytes)); }

inline bool is_utf8(std::string_view bytes) { return valid_utf8(bytes) == bytes; }

}  // namespace shapejit::detail
