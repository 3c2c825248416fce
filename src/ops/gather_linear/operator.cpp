// gather_linear by name: planning, running and checking it from a shape alone.
#include "ops/gather_linear/operator.hpp"

#include <cmath>
#include <random>

#include "core/error.hpp"
#include "engine/group_state.hpp"
#include "ops/gather_linear/plans.hpp"
#include "ops/gather_linear/reference.hpp"
#include "ops/gather_linear/shape.hpp"
#include "ops/imagined.hpp"
#include "ops/inference.hpp"

namespace shapejit::detail::linear {
namespace {

Problem imagined_problem(const Shape& shape, int ranks, Frame& frame) {
  const Keys keys(shape, ranks);
  Forms forms = keys.inputs();
  forms.merge(keys.outputs());
  const Team team{.grouped = ranks > 1, .ranks = ranks, .slot_bytes = slot_bytes_of(group_options_of(shape), ranks)};
  return make_problem(arguments_of(stand_ins(forms, shape), nullptr), team, frame);
}

using FromShape = Imagined<Frame, imagined_problem, plans>;

void infer_keys(Shape& shape, const Arrays& inputs) {
  Inference inference(shape, reader_of(shape));
  inference.imply_sizes(inputs, {{"x", "RBH"}, {"weight", "K?"}, {"bias", "K"}});
  if (has_type(inputs, "x", DType::f16)) inference.imply("dtype", "f16");
  // Real weights with a made-up bias would help nobody.
  if (inputs.contains("weight") && !inputs.contains("bias")) inference.imply("bias", "false");
}

void complete(Shape& shape, Arrays& inputs, std::uint64_t seed) {
  infer_keys(shape, inputs);
  const Keys keys(shape);
  if (!keys.bias && inputs.contains("bias")) reject("{}: a bias is given, but so is bias=false", kName);
  const Forms forms = keys.inputs();
  conform(kName, forms, inputs);
  std::mt19937_64 random(seed);
  const auto provide = [&](const char* name, double deviation) {
    if (inputs.contains(name)) return;
    Array& made = inputs.emplace(name, Array(keys.dtype, forms.at(name).sizes)).first->second;
    std::uniform_real_distribution<double> uniform(-std::sqrt(3.0) * deviation, std::sqrt(3.0) * deviation);
    for (std::int64_t i = 0, count = made.elements(); i < count; ++i) made.set(i, uniform(random));
  };
  provide("x", 1);
  provide("weight", 1 / std::sqrt(std::max(1.0, static_cast<double>(keys.r * keys.h))));
  if (keys.bias) provide("bias", 1);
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

Arrays outputs(const Shape& shape, int /*rank*/, int ranks) { return zeros_of(Keys(shape, ranks).outputs()); }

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
