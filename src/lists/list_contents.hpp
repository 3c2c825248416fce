// What stands behind the public ShapeList.
#pragma once

#include <vector>

#include "lists/template_lines.hpp"
#include "shapejit/shape_list.hpp"

namespace shapejit::detail {

struct ListContents {
  std::vector<ListedShape> shapes;
  std::vector<ListedKernel> kernels;
};

// `folder` is where the list's relative paths start.
ListContents parse_list(std::string_view bytes, const std::string& name, const std::string& folder);

// Runs `work`, and puts `where` before the message of any Error.
void at_line(const std::string& where, const std::function<void()>& work);

}  // namespace shapejit::detail
