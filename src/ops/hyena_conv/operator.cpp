// hyena_conv by name: planning, running and checking it from a shape alone.
#include "ops/hyena_conv/operator.hpp"

#include <cmath>
#include <cstring>
#include <random>

#include "engine/group_state.hpp"
#include "ops/hyena_conv/checks.hpp"
#include "ops/hyena_conv/plans.hpp"
#include "ops/hyena_conv/reference.hpp"
#include "ops/hyena_conv/shape.hpp"
#include "ops/imagined.hpp"
#include "ops/inference.hpp"

namespace shapejit::detail::hyena {
namespace {

Problem imagined_problem(const Shape& shape, int ranks, Frame& frame) {
  const Keys keys(shape, ranks);
  return make_problem(keys.arguments(stand_ins(keys.all_forms(), shape), nullptr), 0, ranks, frame);
}

using FromShape = Imagined<Frame, imagined_problem, plans>;

void infer_keys(Shape& shape, const Arrays& inputs) {
  Inference inference(shape, reader_of(shape));
  inference.imply_sizes(inputs, {{"x1", "BDL"}, {"x2", "BDL"}, {"v", "BDL"}, {"h", "GK"}, {"bias", "D"}});
  for (const auto& [name, array] : inputs) {
    if (name != "bias") inference.imply(name == "h" ? "h_dtype" : "dtype", array.dtype() == DType::f16 ? "f16" : "f32");
  }
  // A real filter with a made-up bias would help nobody.
  if (inputs.contains("h") && !inputs.contains("bias")) inference.imply("bias", "false");
}

void complete(Shape& shape, Arrays& inputs, std::uint64_t seed) {
  infer_keys(shape, inputs);
  const Keys keys(shape);
  conform(kName, keys.inputs(), inputs);
  std::mt19937_64 random(seed);
  for (const auto& [name, form] : keys.inputs()) {
    if (inputs.contains(name)) continue;
    Array& made = inputs.emplace(name, Array(form.dtype, form.sizes)).first->second;
    const double most =
        std::sqrt(3 / static_cast<double>(name == "h" ? std::max<std::int64_t>(std::min(keys.k, keys.l), 1) : 1));
    for (std::int64_t i = 0, count = made.elements(); i < count; ++i)
      made.set(i, (static_cast<double>(random() >> 11) * 0x1p-52 - 1) * most);
  }
}

Arrays shard(const Shape& shape, const Arrays& inputs, int rank, int ranks) {
  const Keys keys(shape, ranks);
  const std::vector<std::int64_t> times = keys.times(rank);
  const std::int64_t chunk = keys.l / keys.chunks();
  const std::int64_t bytes = size_of(keys.dtype);
  Arrays mine = zeros_of(keys.inputs());
  for (auto& [name, array] : mine) {
    const Array& whole = inputs.at(name);
    if (array.sizes().size() < 3) {
      array = whole.slice(keys.sharded_filter ? rank * array.sizes()[0] : 0, array.sizes()[0]);
      continue;
    }
    for (std::int64_t i = 0; i < array.elements(); i += chunk) {
      const std::int64_t from = i / std::ssize(times) * keys.l + times[static_cast<std::size_t>(i) % times.size()];
      std::memcpy(array.bytes().data() + i * bytes, whole.bytes().data() + from * bytes,
                  static_cast<std::size_t>(chunk * bytes));
    }
  }
  return mine;
}

Arrays outputs(const Shape& shape, int /*rank*/, int ranks) { return zeros_of(Keys(shape, ranks).outputs()); }

void call(Engine& engine, const Shape& shape, const Tensors& tensors, Group* group, Stream stream) {
  hyena_conv(engine, Keys(shape, ranks_of(group)).arguments(tensors, group), stream);
}

Verdict verify(const Shape& shape, const Arrays& inputs, const Arrays& results, int rank, int ranks) {
  const Keys keys(shape, ranks);
  return compare_with_reference(results.at("out"), keys.times(rank), inputs, keys.flip_taps);
}

}  // namespace

constinit const Family kFamily = family_of<HyenaConv, plans, siblings, FromShape::problem_of, shape_of>(kName);

constinit const Operator kOperator{
    .name = kName,
    .keys =
        "D= L= [B=1] [G=D] [K=L] [dtype=bf16|f16|f32] [h_dtype=dtype] [bias=true|false] [zigzag=true|false] "
        "[flip_taps=false|true] [sharded_filter=false|true]",
    .explain = FromShape::explain,
    .complete = complete,
    .shard = shard,
    .outputs = outputs,
    .call = call,
    .verify = verify,
    .family = &kFamily};

}  // namespace shapejit::detail::hyena
