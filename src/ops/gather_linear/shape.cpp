#include "ops/gather_linear/shape.hpp"

#include "common/abi.cuh"
#include "core/error.hpp"
#include "engine/group_state.hpp"
#include "ops/arguments.hpp"
#include "ops/views.hpp"

namespace shapejit::detail::linear {

ShapeReader reader_of(const Shape& shape) { return {kName, shape, {"R", "B", "H", "K", "dtype", "bias"}}; }

Keys::Keys(const Shape& shape, int rank_count) : ranks(rank_count) {
  const ShapeReader reader = reader_of(shape);
  r = reader.size("R");
  b = reader.size("B");
  h = reader.size("H");
  k = reader.size("K");
  dtype = reader.dtype("dtype", DType::f32);
  bias = reader.flag("bias", true);
  kFloats.check(kName, "dtype", dtype);
  check_ranks(kName, ranks, abi::kMaxRanks);
  if (ranks != 1 && ranks != r)
    reject("{}: R is {}, but there are {} ranks; each rank holds one shard, so use 1 or R ranks", kName, r, ranks);
  Tensor(nullptr, dtype, {r, b, h}, Device::host());  // throws if too large
}

Forms Keys::inputs() const {
  Forms forms{{"x", {dtype, ranks == 1 ? Dims{r, b, h} : Dims{b, h}}}, {"weight", {dtype, {k, r * h}}}};
  if (bias) forms.insert({"bias", {dtype, {k}}});
  return forms;
}

GatherLinear arguments_of(const Tensors& tensors, Group* group) {
  return {.x = tensors.at("x"),
          .weight = tensors.at("weight"),
          .bias = optional_tensor(tensors, "bias"),
          .out = tensors.at("out"),
          .group = group};
}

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
