// The types and sizes of an operator's tensors by name, for running it from shape keys.
#pragma once

#include "shapejit/operators.hpp"

namespace shapejit::detail {

struct Form {
  DType dtype;
  Dims sizes;
};
using Forms = std::map<std::string, Form>;

// For planning: laid out as the shape's views say, at addresses that are never read and are too far apart to overlap.
Tensors stand_ins(const Forms& forms, const Shape& shape);

std::optional<Tensor> optional_tensor(const Tensors& tensors, const std::string& name);

Arrays zeros_of(const Forms& forms);

// The input `name` in its form's type. Throws if it has other sizes.
Array conformed(std::string_view op, std::string_view name, const Array& input, const Form& form);
// The same for each of `inputs`. Throws if one has no form.
void conform(std::string_view op, const Forms& forms, Arrays& inputs);

}  // namespace shapejit::detail
