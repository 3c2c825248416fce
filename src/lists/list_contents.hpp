// What stands behind the public ShapeList.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "lists/operator_lines.hpp"
#include "shapejit/shape_list.hpp"

namespace shapejit::detail {

struct ListContents {
  std::vector<ListedShape> shapes;
  std::vector<ListedKernel> kernels;
  std::vector<ListedOperator> operators;
};

// By its name or its full name. Throws if that fits several.
std::optional<AnyOperator> find_defined(const ListContents& contents, std::string_view name);

// For a name that is neither a built-in operator's nor among `defined`.
[[noreturn]] void reject_operator(std::string_view name, std::vector<std::string> defined);

// `folder` is where the list's relative paths start.
ListContents parse_list(std::string_view bytes, const std::string& name, const std::string& folder);

// Runs `work`, and puts `where` before the message of any Error.
void at_line(const std::string& where, const std::function<void()>& work);

// The line of a group, which needs a kernel of its own whatever runs on it.
inline constexpr std::string_view kGroupOp = "group";

std::string format_shape_line(const ListedShape& listed);

// Throws if the file cannot be read or is over the limit. "-" is standard input.
std::string read_list_bytes(const std::string& path);

// The objects may follow each other or form one array. `visit` gets each without its comments and trailing commas, with
// the number of its first line. Throws, in the name of the list, for what is neither, and past the limits.
void for_each_entry(std::string_view bytes, const std::string& name,
                    const std::function<void(const std::string& entry, std::size_t line)>& visit);

}  // namespace shapejit::detail
