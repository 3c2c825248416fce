// Between a call of a mask operator and the keys of its shape, in both directions.
#pragma once

#include "ops/forms.hpp"
#include "ops/masks/problem.hpp"
#include "ops/shape_reader.hpp"
#include "shapejit/masks.hpp"

namespace shapejit::detail::masks {

constexpr const char* name_of(Task task) {
  return task == Task::suppress ? "suppress_masks" : task == Task::gather ? "gather_masks" : "mask_iou";
}

ShapeReader reader_of(Task task, const Shape& shape);

struct Keys {
  Task task;
  std::int64_t n, m, h, w;
  DType dtype, b_dtype;
  float threshold;
  bool reverse;
  std::vector<std::int64_t> counts;  // as even as can be with the larger ones first, but for rank 0's `own`

  Keys(Task of, const Shape& shape, int ranks = 1);

  // For a rank that holds `own` objects.
  [[nodiscard]] Forms inputs(std::int64_t own) const;

  [[nodiscard]] Forms outputs() const;
};

template <Task Of>
auto arguments_of(const Keys& keys, const Tensors& tensors, Group* group) {
  if constexpr (Of == Task::iou) {
    return MaskIou{.a = tensors.at("a"), .b = tensors.at("b"), .out = tensors.at("out")};
  } else if constexpr (Of == Task::gather) {
    return GatherMasks{.masks = tensors.at("masks"),
                       .scores = tensors.at("scores"),
                       .num_obj_per_gpu = keys.counts,
                       .out = tensors.at("out"),
                       .out_scores = tensors.at("out_scores"),
                       .group = group};
  } else {
    return SuppressMasks{.masks = tensors.at("masks"),
                         .scores = tensors.at("scores"),
                         .num_obj_per_gpu = keys.counts,
                         .last_occluded = tensors.at("last_occluded"),
                         .iou_threshold = keys.threshold,
                         .reverse = keys.reverse,
                         .out = tensors.at("out"),
                         .out_scores = tensors.at("out_scores"),
                         .suppressed = tensors.at("suppressed"),
                         .areas = tensors.at("areas"),
                         .group = group};
  }
}

// Of calls that have been checked.
Shape shape_of_suppression(const SuppressMasks& call);
Shape shape_of_gathering(const GatherMasks& call);
Shape shape_of_iou(const MaskIou& call);

}  // namespace shapejit::detail::masks
