// An operator's shape as a line of a shape list.
#pragma once

#include <string>
#include <string_view>

#include "shapejit/shape_list.hpp"

namespace shapejit::detail {

// The line of a group, which needs a kernel of its own whatever runs on it.
inline constexpr std::string_view kGroupOp = "group";

std::string format_shape_line(const ListedShape& listed);

}  // namespace shapejit::detail
