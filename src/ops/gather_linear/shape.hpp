// Between a call of gather_linear and the keys of its shape, in both directions.
#pragma once

#include "ops/forms.hpp"
#include "ops/shape_reader.hpp"
#include "shapejit/gather_linear.hpp"

namespace shapejit::detail::linear {

inline constexpr const char* kName = "gather_linear";

ShapeReader reader_of(const Shape& shape);

struct Keys {
  std::int64_t r, b, h, k;
  DType dtype;
  bool bias;
  int ranks;

  explicit Keys(const Shape& shape, int rank_count = 1);

  // One rank's.
  [[nodiscard]] Forms inputs() const;
  [[nodiscard]] Forms outputs() const { return {{"out", {dtype, {b, k}}}}; }
};

GatherLinear arguments_of(const Tensors& tensors, Group* group);

// Of a call that has been checked.
Shape shape_of(const GatherLinear& call);

}  // namespace shapejit::detail::linear
