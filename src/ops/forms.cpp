#include "ops/forms.hpp"

#include <bit>

#include "core/error.hpp"

namespace shapejit::detail {

Tensors stand_ins(const Forms& forms, const Shape& shape) {
  group_options_of(shape);  // throws for a bad one
  std::map<std::string, View> views = views_of(shape);
  for (const auto& [name, view] : views) {
    for (const std::string& tensor : {name, view.base.empty() ? name : view.base}) {
      if (!forms.contains(tensor)) {
        reject("this shape has no tensor '{}' (did you mean {}?); it has {}", tensor, nearest(tensor, names_in(forms)),
               join(names_in(forms), ", "));
      }
    }
  }
  const auto address_of = [&](const std::string& name) {
    return ((std::distance(forms.begin(), forms.find(name)) + 1) << 59) + views[name].offset;
  };
  Tensors tensors;
  for (const auto& [name, form] : forms) {
    const View view = views[name];
    const std::int64_t address = view.base.empty() ? address_of(name) : address_of(view.base) + view.offset;
    tensors.emplace(name, Tensor(std::bit_cast<void*>(address), form.dtype, form.sizes,
                                 view.strides.value_or(contiguous_strides(form.sizes)), Device::cuda()));
  }
  return tensors;
}

std::optional<Tensor> optional_tensor(const Tensors& tensors, const std::string& name) {
  const auto found = tensors.find(name);
  return found == tensors.end() ? std::nullopt : std::optional(found->second);
}

Arrays zeros_of(const Forms& forms) {
  Arrays arrays;
  for (const auto& [name, form] : forms) arrays.emplace(name, Array(form.dtype, form.sizes));
  return arrays;
}

Array conformed(std::string_view op, std::string_view name, const Array& input, const Form& form) {
  if (input.sizes() != form.sizes)
    reject("{}: {} is {}, but the shape needs {}", op, name, to_string(input.sizes()), to_string(form.sizes));
  return input.as(form.dtype);
}

void conform(std::string_view op, const Forms& forms, Arrays& inputs) {
  for (auto& [name, array] : inputs) {
    if (!forms.contains(name))
      reject("{}: there is no input '{}'; the inputs are {}", op, name, join(names_in(forms), ", "));
    array = conformed(op, name, array, forms.at(name));
  }
}

}  // namespace shapejit::detail
