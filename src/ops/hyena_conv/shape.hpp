// Between a call of hyena_conv and the keys of its shape, in both directions.
#pragma once

#include "ops/forms.hpp"
#include "ops/shape_reader.hpp"
#include "shapejit/hyena_conv.hpp"

namespace shapejit::detail::hyena {

ShapeReader reader_of(const Shape& shape);

// L is the whole sequence's length.
struct Keys {
  std::int64_t b, d, l, g, k;
  DType dtype, h_dtype;
  bool bias, zigzag, flip_taps, sharded_filter;
  int ranks;

  explicit Keys(const Shape& shape, int rank_count = 1);

  [[nodiscard]] int chunks() const { return ranks > 1 && zigzag ? 2 * ranks : ranks; }

  // One rank's.
  [[nodiscard]] Forms inputs() const;

  [[nodiscard]] Forms outputs() const { return {{"out", {dtype, {b, l / ranks, d}}}}; }

  [[nodiscard]] Forms all_forms() const;

  [[nodiscard]] HyenaConv arguments(const Tensors& tensors, Group* group) const;

  // Where in the sequence each of a rank's samples is.
  [[nodiscard]] std::vector<std::int64_t> times(int rank) const;
};

// Of a call that has been checked.
Shape shape_of(const HyenaConv& call);

}  // namespace shapejit::detail::hyena
