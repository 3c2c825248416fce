// Adds to a shape the keys that given inputs imply.
#pragma once

#include "ops/shape_reader.hpp"

namespace shapejit::detail {

// What the user wrote stands, and then whatever is implied first.
class Inference {
 public:
  // `given` has read `shape`.
  Inference(Shape& shape, ShapeReader given) : shape_(shape), given_(std::move(given)) {}

  [[nodiscard]] bool was_given(std::string_view key) const { return given_.has(key); }
  void imply(const std::string& key, const std::string& value);

  // `axes` has, for every input that the operator takes, a letter for each axis: the key of its size, or '?' if it has
  // none. Throws for any other input, and for another number of axes.
  void imply_sizes(const Arrays& inputs, const std::map<std::string, std::string_view>& axes);

 private:
  Shape& shape_;
  ShapeReader given_;
};

// Whether there is such an input, and it has this type.
bool has_type(const Arrays& inputs, const std::string& name, DType dtype);

}  // namespace shapejit::detail
