#include "engine/group_state.hpp"
#include "ops/masks/checks.hpp"
#include "ops/masks/operators.hpp"
#include "ops/masks/problem.hpp"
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
