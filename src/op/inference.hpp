// The inputs of a run from a shape: the keys that given arrays imply, and made-up arrays for the rest.
#pragma once

#include "op/keys.hpp"

namespace shapejit::detail {

// What the user wrote stands, and then whatever is implied first.
class Inference {
 public:
  Inference(Shape& shape, const Arrays& inputs) : shape_(shape), inputs_(inputs) {}

  // Each has a name of the operator's, and the right number of axes.
  [[nodiscard]] const Arrays& inputs() const { return inputs_; }

  [[nodiscard]] std::optional<std::string> given(std::string_view key) const;
  void imply(const std::string& key, const std::string& value);

 private:
  Shape& shape_;
  const Arrays& inputs_;
};

// For `make_inputs`: adds uniform noise of this standard deviation, unless the input is there or not wanted.
void provide_noise(const Keys& keys, Arrays& inputs, const std::string& name, double deviation,
                   std::mt19937_64& random);

}  // namespace shapejit::detail
