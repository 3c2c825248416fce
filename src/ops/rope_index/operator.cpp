// rope_index by name: planning, running and checking it from a shape alone.
#include "ops/rope_index/operator.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "ops/comparison.hpp"
#include "ops/imagined.hpp"
#include "ops/inference.hpp"
#include "ops/rope_index/plans.hpp"
#include "ops/rope_index/prompts.hpp"
#include "ops/rope_index/shape.hpp"

namespace shapejit::detail::mrope {
namespace {

// Makes every check of a real call. With tables=host, as many tables are there as a call can take, the smallest first.
Problem imagined_problem(const Shape& shape, int ranks, Frame& frame) {
  static constexpr std::array<std::int64_t, kMostRopeHostValues> kHostTable{};
  Keys keys(shape, ranks);
  Forms forms = keys.outputs();
  for (const Input& input : keys.inputs) forms.insert({input.name, {input.dtype, input.sizes}});
  Tensors tensors = stand_ins(forms, shape);
  const auto elements = [&](const Input& input) { return tensors.at(input.name).elements(); };
  std::ranges::sort(keys.inputs, {}, elements);
  std::int64_t carried = 0;
  for (const Input& input : keys.inputs) {
    if (!input.is_table || !keys.host_tables || (carried > 0 && carried + elements(input) > kMostRopeHostValues))
      continue;
    carried += elements(input);
    tensors.at(input.name) = Tensor(kHostTable.data(), input.dtype, input.sizes, Device::host());
  }
  return make_problem(arguments_of(keys.settings, tensors), true, frame);
}

using FromShape = Imagined<Frame, imagined_problem, plans>;

// Made-up grids would not match real ids, so what does not come with those is absent.
void infer_keys(Shape& shape, const Arrays& inputs) {
  Inference inference(shape, reader_of(shape));
  const auto type_of = [&](const char* name) {
    return inputs.contains(name) ? to_string(inputs.at(name).dtype()) : "none";
  };
  const auto rows_of = [&](const char* name) {
    return std::to_string(inputs.contains(name) ? inputs.at(name).sizes()[0] : 0);
  };
  if (!inputs.contains("input_ids"))
    reject("{}: {} is given, but input_ids is not; give both, or no input", kName, inputs.begin()->first);
  const Dims& sizes = inputs.at("input_ids").sizes();
  if (sizes.size() != 2) reject("{}: input_ids is {}, but must be [B, S]", kName, to_string(sizes));
  inference.imply("B", std::to_string(sizes[0]));
  inference.imply("S", std::to_string(sizes[1]));
  inference.imply("dtype", type_of("input_ids"));
  inference.imply("mask", type_of("attention_mask"));
  inference.imply("types", type_of("token_types"));
  inference.imply("images", rows_of("image_grid_thw"));
  inference.imply("videos", rows_of("video_grid_thw"));
  if (inputs.contains("second_per_grid_ts")) inference.imply("seconds", rows_of("second_per_grid_ts"));
}

// Seconds that are added are 1, as missing ones would be.
Array resized(const Array& seconds, std::int64_t count) {
  Array result(seconds.dtype(), {count});
  for (std::int64_t i = 0; i < count; ++i) result.set(i, i < seconds.elements() ? seconds.get(i) : 1);
  return result;
}

void complete(Shape& shape, Arrays& inputs, std::uint64_t seed) {
  const bool given = !inputs.empty();
  if (given) infer_keys(shape, inputs);
  const Keys keys(shape);
  FromShape::problem_of(shape, 1);
  Arrays source = given ? std::move(inputs) : random_prompts(keys.sizes, keys.settings, seed);
  inputs.clear();
  for (const Input& input : keys.inputs) {
    auto found = source.extract(input.name);
    if (!given && found && input.sizes.size() == 1) found.mapped() = resized(found.mapped(), input.sizes[0]);
    if (!found && std::string_view(input.name) == "second_per_grid_ts") continue;
    if (!found) reject("{}: the shape needs {}, which must be given since input_ids is", kName, input.name);
    inputs.emplace(input.name, conformed(kName, input.name, found.mapped(), {input.dtype, input.sizes}));
  }
  if (given && !source.empty()) {
    reject(
        "{}: this shape has no input '{}'; the inputs are input_ids, attention_mask, token_types, image_grid_thw, "
        "video_grid_thw and second_per_grid_ts",
        kName, source.begin()->first);
  }
}

Arrays shard(const Shape& shape, const Arrays& inputs, int /*rank*/, int ranks) {
  if (Keys(shape, ranks).host_tables)
    reject("{}: tables=host only names kernels to explain or build; leave it out to run", kName);
  return inputs;
}

Arrays outputs(const Shape& shape, int /*rank*/, int ranks) { return zeros_of(Keys(shape, ranks).outputs()); }

void call(Engine& engine, const Shape& shape, const Tensors& tensors, Group* /*group*/, Stream stream) {
  rope_index(engine, arguments_of(Keys(shape).settings, tensors), stream);
}

Verdict verify(const Shape& shape, const Arrays& inputs, const Arrays& results, int /*rank*/, int /*ranks*/) {
  return compare_exactly(results, reference(inputs, Keys(shape).settings));
}

}  // namespace

constinit const Family kFamily = family_of<RopeIndex, plans, siblings, FromShape::problem_of, shape_of>(kName);

constinit const Operator kOperator{
    .name = kName,
    .keys =
        "B= S= [images=B] [videos=B] [seconds=videos] [dtype=i64|i32] [mask=i64|bool|...|none] "
        "[types=none|i32|...] [tables=device|host] [convention=qwen2.5-vl] [merge=2] "
        "[tokens_per_second=2] [image_token=] [video_token=] [start_token=] "
        "[clock=seconds|whole_seconds|interval|frames] [padding=] [image_frames=true|false] [by_token_type=true|false] "
        "[split_videos=true|false] [resume_after_side=true|false] [unpadded_delta=true|false] "
        "(from clock on, each is by default the convention's)",
    .explain = FromShape::explain,
    .complete = complete,
    .shard = shard,
    .outputs = outputs,
    .call = call,
    .verify = verify,
    .family = &kFamily};

}  // namespace shapejit::detail::mrope
