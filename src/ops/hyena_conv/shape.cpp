#include "engine/group_state.hpp"
#include "ops/hyena_conv/operator.hpp"
#include "ops/views.hpp"

namespace shapejit::detail::hyena {

Shape shape_of(const HyenaConv& call) {
  const int ranks = ranks_of(call.group);
  const Dims& sizes = call.x1.sizes();
  Shape shape{{"B", std::to_string(sizes[0])},          {"D", std::to_string(sizes[1])},
              {"L", std::to_string(sizes[2] * ranks)},  {"G", std::to_string(call.num_groups)},
              {"K", std::to_string(call.h.sizes()[1])}, {"dtype", to_string(call.x1.dtype())},
              {"h_dtype", to_string(call.h.dtype())}};
  if (!call.bias) shape["bias"] = "false";
  if (ranks > 1 && !call.zigzag) shape["zigzag"] = "false";
  if (call.flip_taps) shape["flip_taps"] = "true";
  if (call.sharded_filter) shape["sharded_filter"] = "true";
  for (const Named tensor :
       {Named{"x1", call.x1}, Named{"x2", call.x2}, Named{"v", call.v}, Named{"h", call.h}, Named{"out", call.out}})
    add_view(shape, tensor);
  return shape;
}

}  // namespace shapejit::detail::hyena
