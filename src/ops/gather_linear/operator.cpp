// gather_linear by name and shape keys.
#include "ops/gather_linear/operator.hpp"

#include <cmath>
#include <random>

#include "core/error.hpp"
#include "engine/group_state.hpp"
#include "ops/forms.hpp"
#include "ops/gather_linear/plans.hpp"
#include "ops/gather_linear/reference.hpp"
#include "ops/imagined.hpp"
#include "ops/shape_reader.hpp"

namespace shapejit::detail::linear {
namespace {

constexpr std::string_view kName = "gather_linear";

ShapeReader reader_of(const Shape& shape) { return {kName, shape, {"R", "B", "H", "K", "dtype", "bias"}}; }

struct Keys {
  std::int64_t r, b, h, k;
  DType dtype;
  bool bias;

  explicit Keys(const Shape& shape, int ranks = 1) {
    const ShapeReader reader = reader_of(shape);
    r = reader.size("R");
    b = reader.size("B");
    h = reader.size("H");
    k = reader.size("K");
    dtype = reader.dtype("dtype", DType::f32);
    bias = reader.flag("bias", true);
    if (dtype != DType::f32 && dtype != DType::bf16 && dtype != DType::f16)
      reject("{}: dtype is {}, but must be f32, bf16 or f16", kName, to_string(dtype));
    if (ranks < 1 || ranks > abi::kMaxRanks)
      reject("{}: {} ranks were asked for; a group has 1 to {}", kName, ranks, abi::kMaxRanks);
    if (ranks != 1 && ranks != r)
      reject("{}: R is {}, but there are {} ranks; each rank holds one shard, so use 1 or R ranks", kName, r, ranks);
    Tensor(nullptr, dtype, {r, b, h}, Device::host());  // throws if too large
  }
};

GatherLinear arguments_of(const Tensors& tensors, Group* group) {
  const auto bias = tensors.find("bias");
  return {.x = tensors.at("x"),
          .weight = tensors.at("weight"),
          .bias = bias == tensors.end() ? std::nullopt : std::optional(bias->second),
          .out = tensors.at("out"),
          .group = group};
}

Problem imagined_problem(const Shape& shape, int ranks, Frame& frame) {
  const Keys keys(shape, ranks);
  Forms forms{{"x", {keys.dtype, ranks == 1 ? Dims{keys.r, keys.b, keys.h} : Dims{keys.b, keys.h}}},
              {"weight", {keys.dtype, {keys.k, keys.r * keys.h}}},
              {"out", {keys.dtype, {keys.b, keys.k}}}};
  if (keys.bias) forms.insert({"bias", {keys.dtype, {keys.k}}});
  const Team team{.grouped = ranks > 1, .ranks = ranks, .slot_bytes = slot_bytes_of(group_options_of(shape), ranks)};
  return make_problem(arguments_of(stand_ins(forms, shape), nullptr), team, frame);
}

using FromShape = Imagined<Frame, imagined_problem, plans>;

void infer_keys(Shape& shape, const Arrays& inputs) {
  const ShapeReader given = reader_of(shape);
  const auto imply = [&](const char* key, const std::string& value) {
    if (!given.has(key)) shape.emplace(key, value);
  };
  for (const auto& [name, array] : inputs) {
    const std::string_view axes = name == "x" ? "RBH" : name == "weight" ? "K?" : name == "bias" ? "K" : "";
    if (axes.empty()) reject("{}: there is no input '{}'; the inputs are x, weight and bias", kName, name);
    if (array.sizes().size() != axes.size())
      reject("{}: {} is {}, but must have {} dimensions", kName, name, to_string(array.sizes()), axes.size());
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      if (axes[axis] != '?') imply(std::string(1, axes[axis]).c_str(), std::to_string(array.sizes()[axis]));
    }
    if (name == "x" && array.dtype() == DType::f16) imply("dtype", "f16");
  }
  // Real weights with a made-up bias would help nobody.
  if (inputs.contains("weight") && !inputs.contains("bias")) imply("bias", "false");
}

void complete(Shape& shape, Arrays& inputs, std::uint64_t seed) {
  infer_keys(shape, inputs);
  const Keys keys(shape);
  if (!keys.bias && inputs.contains("bias")) reject("{}: a bias is given, but so is bias=false", kName);
  std::mt19937_64 random(seed);
  const auto provide = [&](const char* name, const Dims& sizes, double deviation) {
    if (const auto given = inputs.find(name); given != inputs.end()) {
      if (given->second.sizes() != sizes)
        reject("{}: {} is {}, but the shape needs {}", kName, name, to_string(given->second.sizes()), to_string(sizes));
      given->second = given->second.as(keys.dtype);
      return;
    }
    Array& made = inputs.emplace(name, Array(keys.dtype, sizes)).first->second;
    std::uniform_real_distribution<double> uniform(-std::sqrt(3.0) * deviation, std::sqrt(3.0) * deviation);
    for (std::int64_t i = 0, count = made.elements(); i < count; ++i) made.set(i, uniform(random));
  };
  provide("x", {keys.r, keys.b, keys.h}, 1);
  provide("weight", {keys.k, keys.r * keys.h}, 1 / std::sqrt(std::max(1.0, static_cast<double>(keys.r * keys.h))));
  if (keys.bias) provide("bias", {keys.k}, 1);
}

Arrays shard(const Shape& shape, const Arrays& inputs, int rank, int ranks) {
  const Keys keys(shape, ranks);
  Arrays mine = inputs;
  if (ranks > 1) {
    mine.at("x") = inputs.at("x").slice(rank, 1);
    mine.at("x").reshape({keys.b, keys.h});
  }
  return mine;
}

Arrays outputs(const Shape& shape, int /*rank*/, int ranks) {
  const Keys keys(shape, ranks);
  return {{"out", Array(keys.dtype, {keys.b, keys.k})}};
}

void call(Engine& engine, const Shape& /*shape*/, const Tensors& tensors, Group* group, Stream stream) {
  gather_linear(engine, arguments_of(tensors, group), stream);
}

Verdict verify(const Shape& /*shape*/, const Arrays& inputs, const Arrays& results, int /*rank*/, int /*ranks*/) {
  return compare_with_reference(results.at("out"), inputs.at("x"), inputs.at("weight"),
                                inputs.contains("bias") ? &inputs.at("bias") : nullptr);
}

}  // namespace

constinit const Family kFamily = family_of<GatherLinear, plans, siblings, FromShape::problem_of, shape_of>(kName);

constinit const Operator kOperator{.name = kName,
                                   .keys = "R= B= H= K= [dtype=f32|bf16|f16] [bias=true|false]",
                                   .explain = FromShape::explain,
                                   .complete = complete,
                                   .shard = shard,
                                   .outputs = outputs,
                                   .call = call,
                                   .verify = verify,
                                   .family = &kFamily};

}  // namespace shapejit::detail::linear
