#include "engine/group_state.hpp"
#include "ops/gather_linear/operator.hpp"
#include "ops/views.hpp"

namespace shapejit::detail::linear {

Shape shape_of(const GatherLinear& call) {
  const int ranks = ranks_of(call.group);
  const Dims& sizes = call.x.sizes();
  const Dims& strides = call.x.strides();
  // A group of one is a lone rank with one shard.
  const Tensor x = call.group != nullptr && ranks == 1 ? Tensor(call.x.data(), call.x.dtype(), {1, sizes[0], sizes[1]},
                                                                {0, strides[0], strides[1]}, call.x.device())
                                                       : call.x;
  Shape shape{{"R", std::to_string(call.group == nullptr ? sizes[0] : ranks)},
              {"B", std::to_string(call.out.sizes()[0])},
              {"H", std::to_string(sizes[sizes.size() - 1])},
              {"K", std::to_string(call.out.sizes()[1])},
              {"dtype", to_string(x.dtype())}};
  add_view(shape, {"x", x});
  add_view(shape, {"weight", call.weight});
  if (call.bias) {
    add_view(shape, {"bias", *call.bias});
  } else {
    shape["bias"] = "false";
  }
  add_output_view(shape, {"out", call.out},
                  {{"x", &x}, {"weight", &call.weight}, {"bias", call.bias ? &*call.bias : nullptr}});
  return shape;
}

}  // namespace shapejit::detail::linear
