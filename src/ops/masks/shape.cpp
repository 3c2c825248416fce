#include "ops/masks/shape.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "engine/group_state.hpp"
#include "ops/masks/checks.hpp"
#include "ops/views.hpp"

namespace shapejit::detail::masks {
namespace {

// A shape's masks have two axes. Those of any other number become one row, which is contiguous if they are.
Tensor with_two_axes(const Tensor& tensor) {
  if (tensor.sizes().size() == 3) return tensor;
  const Stack stack = stack_of(tensor);
  const Dims strides = stack.axes == 1 ? Dims{stack.stride, 0, stack.axis_stride[0]} : Dims{2 * stack.pixels, 0, 2};
  return {tensor.data(), tensor.dtype(), {stack.count, 1, stack.pixels}, strides, tensor.device()};
}

Shape sizes_of(const Tensor& stack, DType dtype) {
  return {{"N", std::to_string(stack.sizes()[0])},
          {"H", std::to_string(stack.sizes()[1])},
          {"W", std::to_string(stack.sizes()[2])},
          {"dtype", to_string(dtype)}};
}

}  // namespace

ShapeReader reader_of(Task task, const Shape& shape) {
  if (task == Task::iou) return {name_of(task), shape, {"N", "M", "H", "W", "dtype", "b_dtype"}};
  if (task == Task::gather) return {name_of(task), shape, {"N", "H", "W", "dtype", "own"}};
  return {name_of(task), shape, {"N", "H", "W", "dtype", "own", "threshold", "reverse"}};
}

Keys::Keys(Task of, const Shape& shape, int ranks) : task(of) {
  constexpr std::int64_t kDefaultSide = 288;
  const ShapeReader reader = reader_of(task, shape);
  n = reader.size("N");
  m = task == Task::iou ? reader.size("M") : 0;
  h = reader.size("H", kDefaultSide);
  w = reader.size("W", kDefaultSide);
  dtype = reader.dtype("dtype", DType::f32);
  b_dtype = reader.dtype("b_dtype", dtype);
  threshold = static_cast<float>(reader.number("threshold", 0.7));
  reverse = reader.flag("reverse", false);
  (task == Task::iou ? kLogitsOrBits : kFloats).check(name_of(task), "dtype", dtype);
  check_ranks(name_of(task), ranks, task == Task::iou ? 1 : abi::kMaxRanks);
  check_counts(name_of(task), Tensor(nullptr, dtype, {std::max(n, m), h, w}, Device::host()), {}, {});
  counts.push_back(reader.size("own", (n + ranks - 1) / ranks));
  if (counts[0] > n)
    reject("{}: own is {}, but all ranks hold only N = {}", name_of(task), counts[0], counted(n, "object"));
  for (int rank = 1; rank < ranks; ++rank) counts.push_back((n - counts[0] + ranks - 1 - rank) / (ranks - 1));
}

Forms Keys::inputs(std::int64_t own) const {
  if (task == Task::iou) return {{"a", {dtype, {n, h, w}}}, {"b", {b_dtype, {m, h, w}}}};
  Forms forms{{"masks", {dtype, {own, h, w}}}, {"scores", {dtype, {own}}}};
  if (task == Task::suppress) forms.insert({"last_occluded", {DType::i64, {n}}});
  return forms;
}

Forms Keys::outputs() const {
  if (task == Task::iou) return {{"out", {DType::f32, {n, m}}}};
  Forms forms{{"out", {DType::f32, {n, h, w}}}, {"out_scores", {DType::f32, {n}}}};
  if (task == Task::suppress) forms.insert({{"suppressed", {DType::boolean, {n}}}, {"areas", {DType::i64, {n}}}});
  return forms;
}

Shape shape_of_gathering(const GatherMasks& call) {
  const Tensor masks = with_two_axes(call.masks);
  const Tensor out = with_two_axes(call.out);
  Shape shape = sizes_of(out, masks.dtype());
  add_view(shape, {"masks", masks});
  if (ranks_of(call.group) > 1) {
    if (shape.contains("masks.strides") || shape.contains("masks.offset"))
      shape["own"] = std::to_string(masks.sizes()[0]);
    add_view(shape, {"out", out});
  } else {
    add_output_view(shape, {"out", out}, {{"masks", may_overlap(call.masks, call.out) ? &masks : nullptr}});
  }
  return shape;
}

Shape shape_of_suppression(const SuppressMasks& call) {
  GatherMasks gathering = gathering_of(call);
  gathering.group = call.group;
  return shape_of_gathering(gathering);
}

Shape shape_of_iou(const MaskIou& call) {
  const Tensor a = with_two_axes(call.a);
  const Tensor b = with_two_axes(call.b);
  Shape shape = sizes_of(a, a.dtype());
  shape["M"] = std::to_string(b.sizes()[0]);
  if (b.dtype() != a.dtype()) shape["b_dtype"] = to_string(b.dtype());
  add_view(shape, {"a", a});
  add_view(shape, {"b", b});
  return shape;
}

}  // namespace shapejit::detail::masks
