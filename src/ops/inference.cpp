#include "ops/inference.hpp"

#include "core/error.hpp"

namespace shapejit::detail {

void Inference::imply(const std::string& key, const std::string& value) {
  if (!given_.has(key)) shape_.emplace(key, value);
}

void Inference::imply_sizes(const Arrays& inputs, const std::map<std::string, std::string_view>& axes) {
  for (const auto& [name, array] : inputs) {
    if (!axes.contains(name))
      reject("{}: there is no input '{}'; the inputs are {}", given_.op(), name, join(names_in(axes), ", "));
    const std::string_view keys = axes.at(name);
    if (array.sizes().size() != keys.size())
      reject("{}: {} is {}, but must have {} dimensions", given_.op(), name, to_string(array.sizes()), keys.size());
    for (std::size_t axis = 0; axis < keys.size(); ++axis) {
      if (keys[axis] != '?') imply({keys[axis]}, std::to_string(array.sizes()[axis]));
    }
  }
}

bool has_type(const Arrays& inputs, const std::string& name, DType dtype) {
  return inputs.contains(name) && inputs.at(name).dtype() == dtype;
}

}  // namespace shapejit::detail
