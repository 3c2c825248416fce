// From the bytes of a shape list to the text of each JSON object in it.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace shapejit::detail {

// Throws if the file cannot be read or is over the limit. "-" is standard input.
std::string read_list_bytes(const std::string& path);

// The objects may follow each other or form one array. `visit` gets each without its comments and trailing commas, with
// the number of its first line. Throws, in the name of the list, for what is neither, and past the limits.
void for_each_entry(std::string_view bytes, const std::string& name,
                    const std::function<void(const std::string& entry, std::size_t line)>& visit);

}  // namespace shapejit::detail
