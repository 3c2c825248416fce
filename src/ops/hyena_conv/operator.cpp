// hyena_conv by name and shape keys.
#include "ops/hyena_conv/operator.hpp"

#include <cmath>
#include <cstring>
#include <random>

#include "core/error.hpp"
#include "engine/group_state.hpp"
#include "ops/arguments.hpp"
#include "ops/forms.hpp"
#include "ops/hyena_conv/checks.hpp"
#include "ops/hyena_conv/plans.hpp"
#include "ops/hyena_conv/reference.hpp"
#include "ops/imagined.hpp"
#include "ops/shape_reader.hpp"

namespace shapejit::detail::hyena {
namespace {

ShapeReader reader_of(const Shape& shape) {
  return {kName, shape, {"B", "D", "L", "G", "K", "dtype", "h_dtype", "bias", "zigzag", "flip_taps", "sharded_filter"}};
}

// L is the whole sequence's length.
struct Keys {
  std::int64_t b, d, l, g, k;
  DType dtype, h_dtype;
  bool bias, zigzag, flip_taps, sharded_filter;
  int ranks;

  explicit Keys(const Shape& shape, int rank_count = 1) : ranks(rank_count) {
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
    if (ranks < 1 || ranks > abi::kMaxRanks)
      reject("{}: {} ranks were asked for; a group has 1 to {}", kName, ranks, abi::kMaxRanks);
    if (g == 0 ? d != 0 : d == 0 || d % g != 0)
      reject("{}: D is {}, but must be a positive multiple of G, which is {}", kName, d, g);
    if (l % chunks() != 0) reject("{}: L is {}, but {} ranks split it into {} equal chunks", kName, l, ranks, chunks());
    check(arguments(stand_ins(all_forms(), {}), nullptr), ranks);
  }

  [[nodiscard]] int chunks() const { return ranks > 1 && zigzag ? 2 * ranks : ranks; }

  // One rank's.
  [[nodiscard]] Forms inputs() const {
    const Form activations{dtype, {b, d, l / ranks}};
    const int shares = sharded_filter ? ranks : 1;
    Forms forms{{"x1", activations}, {"x2", activations}, {"v", activations}, {"h", {h_dtype, {g / shares, k}}}};
    if (bias) forms.insert({"bias", {h_dtype, {d / shares}}});
    return forms;
  }

  [[nodiscard]] Forms outputs() const { return {{"out", {dtype, {b, l / ranks, d}}}}; }

  [[nodiscard]] Forms all_forms() const {
    Forms forms = inputs();
    forms.merge(outputs());
    return forms;
  }

  [[nodiscard]] HyenaConv arguments(const Tensors& tensors, Group* group) const {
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

  // Where in the sequence each of a rank's samples is.
  [[nodiscard]] std::vector<std::int64_t> times(int rank) const {
    const std::int64_t chunk = l / chunks();
    std::vector<std::int64_t> all;
    all.reserve(static_cast<std::size_t>(l / ranks));
    for (std::int64_t i = 0; i < l / ranks; ++i)
      all.push_back((i < chunk ? rank : chunks() - 1 - rank) * chunk + i % chunk);
    return all;
  }
};

Problem imagined_problem(const Shape& shape, int ranks, Frame& frame) {
  const Keys keys(shape, ranks);
  return make_problem(keys.arguments(stand_ins(keys.all_forms(), shape), nullptr), 0, ranks, frame);
}

using FromShape = Imagined<Frame, imagined_problem, plans>;

void infer_keys(Shape& shape, const Arrays& inputs) {
  const ShapeReader given = reader_of(shape);
  const auto imply = [&](const std::string& key, const std::string& value) {
    if (!given.has(key)) shape.emplace(key, value);
  };
  for (const auto& [name, array] : inputs) {
    const std::string_view axes = name == "h" ? "GK" : name == "bias" ? "D" : "BDL";
    if (array.sizes().size() != axes.size())
      reject("{}: {} is {}, but must have {} dimensions", kName, name, to_string(array.sizes()), axes.size());
    for (std::size_t axis = 0; axis < axes.size(); ++axis) imply({axes[axis]}, std::to_string(array.sizes()[axis]));
    if (name != "bias") imply(name == "h" ? "h_dtype" : "dtype", array.dtype() == DType::f16 ? "f16" : "f32");
  }
  // A real filter with a made-up bias would help nobody.
  if (inputs.contains("h") && !inputs.contains("bias")) imply("bias", "false");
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
