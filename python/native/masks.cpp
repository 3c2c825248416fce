#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "binding.hpp"

namespace shapejit::python {
namespace {

using Counts = std::optional<std::vector<std::int64_t>>;

// Leaves the array in `object`.
Tensor make_into(nb::object& object, Operands& operands, DType dtype, const Dims& sizes) {
  Output made = operands.make(dtype, sizes);
  object = std::move(made.object);
  return made.view;
}

// Makes `out` unless it is given, and `out_scores` if there are scores.
GatherMasks read_gathering(const char* op, Operands& operands, nb::handle masks, nb::handle scores,
                           const Counts& counts, Group* group, nb::object& out, nb::object& out_scores) {
  const Tensor own = operands.read(masks, "masks");
  const ObjectCounts per_rank = counts ? ObjectCounts(*counts) : std::nullopt;
  const Dims sizes = gathered_sizes(own, per_rank, group, op);
  return {.masks = own,
          .scores = operands.read_if_given(scores, "scores"),
          .num_obj_per_gpu = per_rank,
          .out = out.is_none() ? make_into(out, operands, DType::f32, sizes) : operands.write(out, "out"),
          .out_scores =
              scores.is_none() ? std::nullopt : std::optional(make_into(out_scores, operands, DType::f32, {sizes[0]})),
          .group = group};
}

nb::tuple call_gather_masks(nb::handle masks, nb::handle scores, const Counts& counts, Group* group) {
  constexpr const char* kName = "gather_masks";
  Operands operands(kName);
  nb::object out = nb::none(), out_scores = nb::none();
  const GatherMasks call =
      read_for(group, [&] { return read_gathering(kName, operands, masks, scores, counts, group, out, out_scores); });
  queue(gather_masks, call, operands, call.masks, group);
  return nb::make_tuple(out, out_scores);
}

nb::tuple call_suppress_masks(nb::handle masks, nb::handle scores, const Counts& counts, nb::handle last_occluded,
                              double iou_threshold, bool reverse, Group* group, nb::object out, bool return_areas) {
  constexpr const char* kName = "suppress_masks";
  Operands operands(kName);
  nb::object out_scores = nb::none(), suppressed, areas = nb::none();
  const SuppressMasks call = read_for(group, [&] {
    const GatherMasks gathering = read_gathering(kName, operands, masks, scores, counts, group, out, out_scores);
    const Dims each{gathered_sizes(gathering.masks, gathering.num_obj_per_gpu, group, kName)[0]};
    return SuppressMasks{
        .masks = gathering.masks,
        .scores = gathering.scores,
        .num_obj_per_gpu = gathering.num_obj_per_gpu,
        .last_occluded = operands.read(last_occluded, "last_occluded"),
        .iou_threshold = static_cast<float>(iou_threshold),
        .reverse = reverse,
        .out = gathering.out,
        .out_scores = gathering.out_scores,
        .suppressed = make_into(suppressed, operands, DType::boolean, each),
        .areas = return_areas ? std::optional(make_into(areas, operands, DType::i64, each)) : std::nullopt,
        .group = group};
  });
  queue(suppress_masks, call, operands, call.masks, group);
  return nb::make_tuple(out, out_scores, suppressed, operands.result(areas));
}

nb::object call_mask_iou(nb::handle a, nb::handle b) {
  // Zero for a scalar: the operator's own checks will then say what is wrong.
  const auto count = [](const Tensor& stack) { return stack.sizes().size() == 0 ? 0 : stack.sizes()[0]; };
  Operands operands("mask_iou");
  const Tensor rows = operands.read(a, "a");
  const Tensor columns = operands.read(b, "b");
  const Output out = operands.make(DType::f32, {count(rows), count(columns)});
  queue(mask_iou, {.a = rows, .b = columns, .out = out.view}, operands, rows, nullptr);
  return out.object;
}

}  // namespace

void define_masks(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("gather_masks", &call_gather_masks, any, any, any, any);
  module.def("suppress_masks", &call_suppress_masks, any, any, any, any, any, any, any, any, any);
  module.def("mask_iou", &call_mask_iou, any, any);
}

}  // namespace shapejit::python
