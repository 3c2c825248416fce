// What stands behind the public ShapeList.
#pragma once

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

}  // namespace shapejit::detail
