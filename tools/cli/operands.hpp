// One rank's inputs and outputs in device memory, laid out as a shape's views say.
#pragma once

#include "shapejit/shapejit.hpp"

namespace shapejit::cli {

class Operands {
 public:
  Operands(Engine& engine, const Shape& shape, const Arrays& inputs, Arrays outputs, Stream stream,
           std::optional<Device> device = {});

  [[nodiscard]] const Tensors& tensors() const { return tensors_; }
  [[nodiscard]] std::size_t bytes() const;
  const Arrays& download(Stream stream);

 private:
  std::map<std::string, Buffer> buffers_;  // by tensor; an output with a base has its base's
  Tensors tensors_;
  Arrays outputs_;
};

}  // namespace shapejit::cli
