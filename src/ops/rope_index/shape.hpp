// Between a call of rope_index and the keys of its shape, in both directions.
#pragma once

#include "ops/forms.hpp"
#include "ops/rope_index/prompts.hpp"
#include "ops/shape_reader.hpp"
#include "shapejit/rope_index.hpp"

namespace shapejit::detail::mrope {

inline constexpr const char* kName = "rope_index";

ShapeReader reader_of(const Shape& shape);

// An input that a shape calls for.
struct Input {
  const char* name;
  DType dtype;
  Dims sizes;
  bool is_table;
};

struct Keys {
  BatchSizes sizes{};
  Settings settings{};
  bool host_tables;
  std::vector<Input> inputs;

  explicit Keys(const Shape& shape, int ranks = 1);

  [[nodiscard]] Forms outputs() const;
};

RopeIndex arguments_of(const Settings& settings, const Tensors& tensors);

// Of a call that has been checked.
Shape shape_of(const RopeIndex& call);

}  // namespace shapejit::detail::mrope
