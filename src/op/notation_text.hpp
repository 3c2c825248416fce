// Cutting up the text of a declaration.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shapejit::detail {

// With spaces for its line breaks and tabs, and none at its ends.
std::string on_one_line(std::string_view words);

// Removes `mark` and all after it from `words`, and returns that rest.
std::optional<std::string> split_off(std::string& words, std::string_view mark);

// At those that are outside brackets. One at the very end does not count.
std::vector<std::string> split_at_commas(std::string_view words);

}  // namespace shapejit::detail
