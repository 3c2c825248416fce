#include "ops/hyena_conv/shape.hpp"

#include "common/abi.cuh"
#include "core/error.hpp"
#include "engine/group_state.hpp"
#include "ops/arguments.hpp"
#include "ops/hyena_conv/checks.hpp"
#include "ops/views.hpp"

namespace shapejit::detail::hyena {

ShapeReader reader_of(const Shape& shape) {
  return {kName, shape, {"B", "D", "L", "G", "K", "dtype", "h_dtype", "bias", "zigzag", "flip_taps", "sharded_filter"}};
}

Keys::Keys(const Shape& shape, int rank_count) : ranks(rank_count) {
  const ShapeReader reader = reader_of(shape);
  b = reader.size("B", 1);
  d = reader.size("D");
  l = reader.size("L");
  g = reader.size("G", d);
  k = reader.size("K", l);
  dtype = reader.dtype("dtype", DType::bf16);
  h_dtype = reader.dtype("h_dtype", dtype);
  bias = reader.flag("bias", true);
  zigzag = reader.flag("zigzag", true);
  flip_taps = reader.flag("flip_taps", false);
  sharded_filter = reader.flag("sharded_filter", false);
  kFloats.check(kName, "dtype", dtype);
  kFloats.check(kName, "h_dtype", h_dtype);
  check_ranks(kName, ranks, abi::kMaxRanks);
  if (g == 0 ? d != 0 : d == 0 || d % g != 0)
    reject("{}: D is {}, but must be a positive multiple of G, which is {}", kName, d, g);
  if (l % chunks() != 0) reject("{}: L is {}, but {} ranks split it into {} equal chunks", kName, l, ranks, chunks());
  check(arguments(stand_ins(all_forms(), {}), nullptr), ranks);
}

Forms Keys::inputs() const {
  const Form activations{dtype, {b, d, l / ranks}};
  const int shares = sharded_filter ? ranks : 1;
  Forms forms{{"x1", activations}, {"x2", activations}, {"v", activations}, {"h", {h_dtype, {g / shares, k}}}};
  if (bias) forms.insert({"bias", {h_dtype, {d / shares}}});
  return forms;
}

Forms Keys::all_forms() const {
  Forms forms = inputs();
  forms.merge(outputs());
  return forms;
}

HyenaConv Keys::arguments(const Tensors& tensors, Group* group) const {
  return {.x1 = tensors.at("x1"),
          .x2 = tensors.at("x2"),
          .v = tensors.at("v"),
          .h = tensors.at("h"),
          .bias = bias ? std::optional(tensors.at("bias")) : std::nullopt,
          .num_groups = g,
          .group_dim = g == 0 ? 1 : d / g,
          .out = tensors.at("out"),
          .group = group,
          .zigzag = zigzag,
          .flip_taps = flip_taps,
          .sharded_filter = sharded_filter};
}

std::vector<std::int64_t> Keys::times(int rank) const {
  const std::int64_t chunk = l / chunks();
  std::vector<std::int64_t> all;
  all.reserve(static_cast<std::size_t>(l / ranks));
  for (std::int64_t i = 0; i < l / ranks; ++i)
    all.push_back((i < chunk ? rank : chunks() - 1 - rank) * chunk + i % chunk);
  return all;
}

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
