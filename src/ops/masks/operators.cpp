// The mask operators by name: planning, running and checking them from a shape alone.
#include "ops/masks/operators.hpp"

#include <numeric>
#include <random>

#include "engine/group_state.hpp"
#include "ops/comparison.hpp"
#include "ops/imagined.hpp"
#include "ops/inference.hpp"
#include "ops/masks/discs.hpp"
#include "ops/masks/plans.hpp"
#include "ops/masks/reference.hpp"
#include "ops/masks/shape.hpp"

namespace shapejit::detail::masks {
namespace {

template <Task Of>
Problem imagined_problem(const Shape& shape, int ranks, Frame& frame) {
  const Keys keys(Of, shape, ranks);
  Forms forms = keys.inputs(keys.counts[0]);
  forms.merge(keys.outputs());
  const auto arguments = arguments_of<Of>(keys, stand_ins(forms, shape), nullptr);
  if constexpr (Of == Task::iou) {
    return make_problem(arguments, frame);
  } else {
    return make_problem(arguments, {.rank = 0, .ranks = ranks}, frame);
  }
}

template <Task Of>
using FromShape = Imagined<Frame, imagined_problem<Of>, plans>;

void infer_keys(Task task, Shape& shape, const Arrays& inputs) {
  Inference inference(shape, reader_of(task, shape));
  std::map<std::string, std::string_view> axes{{"masks", "NHW"}, {"scores", "?"}};
  if (task == Task::suppress) axes.emplace("last_occluded", "?");
  if (task == Task::iou) axes = {{"a", "NHW"}, {"b", "MHW"}};
  inference.imply_sizes(inputs, axes);
  if (inference.was_given("dtype")) return;
  // Each stack keeps its own type: rounding to the other's f16 would turn faint pixels off.
  const bool half = has_type(inputs, task == Task::iou ? "a" : "masks", DType::f16);
  if (half) inference.imply("dtype", "f16");
  if (inputs.contains("b") && has_type(inputs, "b", DType::f16) != half)
    inference.imply("b_dtype", half ? "f32" : "f16");
}

template <Task Of>
void complete(Shape& shape, Arrays& inputs, std::uint64_t seed) {
  infer_keys(Of, shape, inputs);
  const Keys keys(Of, shape);
  const Forms forms = keys.inputs(keys.n);
  conform(name_of(Of), forms, inputs);
  std::mt19937_64 random(seed);
  for (const auto& [name, form] : forms) {
    if (inputs.contains(name)) continue;
    Array& made = inputs.emplace(name, Array(form.dtype, form.sizes)).first->second;
    if (form.sizes.size() == 3) {
      draw_discs(made, random);
    } else {
      for (std::int64_t i = 0; i < keys.n; ++i) made.set(i, static_cast<double>(random() % 51) - 1);
    }
  }
}

template <Task Of>
Arrays shard(const Shape& shape, const Arrays& inputs, int rank, int ranks) {
  const Keys keys(Of, shape, ranks);
  const std::int64_t first = std::accumulate(keys.counts.begin(), keys.counts.begin() + rank, std::int64_t{0});
  Arrays mine;
  for (const auto& [name, array] : inputs) {
    const bool divided = name == "masks" || name == "scores";
    mine.emplace(name, divided ? array.slice(first, keys.counts.at(static_cast<std::size_t>(rank))) : array);
  }
  return mine;
}

template <Task Of>
Arrays outputs(const Shape& shape, int /*rank*/, int ranks) {
  return zeros_of(Keys(Of, shape, ranks).outputs());
}

template <Task Of, auto Function>
void call(Engine& engine, const Shape& shape, const Tensors& tensors, Group* group, Stream stream) {
  const Keys keys(Of, shape, ranks_of(group));
  Function(engine, arguments_of<Of>(keys, tensors, group), stream);
}

Arrays expected_of(const Keys& keys, const Arrays& inputs) {
  Arrays expected;
  if (keys.task == Task::iou) return {{"out", reference_iou(inputs.at("a"), inputs.at("b"))}};
  if (keys.task == Task::suppress) {
    expected = reference_suppression(inputs.at("masks"), inputs.at("last_occluded"), keys.threshold, keys.reverse);
  } else {
    expected.emplace("out", inputs.at("masks").as(DType::f32));
  }
  expected.emplace("out_scores", inputs.at("scores").as(DType::f32));
  return expected;
}

template <Task Of>
Verdict verify(const Shape& shape, const Arrays& inputs, const Arrays& results, int /*rank*/, int ranks) {
  return compare_exactly(results, expected_of(Keys(Of, shape, ranks), inputs));
}

template <Task Of, auto Function>
constexpr Operator operator_for(const Family& family, std::string_view keys) {
  return {.name = name_of(Of),
          .keys = keys,
          .explain = FromShape<Of>::explain,
          .complete = complete<Of>,
          .shard = shard<Of>,
          .outputs = outputs<Of>,
          .call = call<Of, Function>,
          .verify = verify<Of>,
          .family = &family};
}

}  // namespace

constinit const Family kSuppressFamily =
    family_of<SuppressMasks, plans, siblings, FromShape<Task::suppress>::problem_of, shape_of_suppression>(
        name_of(Task::suppress));
constinit const Family kGatherFamily =
    family_of<GatherMasks, plans, siblings, FromShape<Task::gather>::problem_of, shape_of_gathering>(
        name_of(Task::gather));
constinit const Family kIouFamily =
    family_of<MaskIou, plans, siblings, FromShape<Task::iou>::problem_of, shape_of_iou>(name_of(Task::iou));

constinit const Operator kSuppressOperator = operator_for<Task::suppress, suppress_masks>(
    kSuppressFamily, "N= [H=288] [W=288] [dtype=f32|bf16|f16] [own=] [threshold=0.7] [reverse=false|true]");
constinit const Operator kGatherOperator =
    operator_for<Task::gather, gather_masks>(kGatherFamily, "N= [H=288] [W=288] [dtype=f32|bf16|f16] [own=]");
constinit const Operator kIouOperator =
    operator_for<Task::iou, mask_iou>(kIouFamily, "N= M= [H=288] [W=288] [dtype=f32|bf16|f16|bool|u8] [b_dtype=dtype]");

}  // namespace shapejit::detail::masks
