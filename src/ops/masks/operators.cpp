// The mask operators by name and shape keys.
#include "ops/masks/operators.hpp"

#include <cmath>
#include <numeric>
#include <random>

#include "core/error.hpp"
#include "engine/group_state.hpp"
#include "ops/forms.hpp"
#include "ops/imagined.hpp"
#include "ops/masks/checks.hpp"
#include "ops/masks/plans.hpp"
#include "ops/masks/reference.hpp"
#include "ops/shape_reader.hpp"

namespace shapejit::detail::masks {
namespace {

constexpr const char* name_of(Task task) {
  return task == Task::suppress ? "suppress_masks" : task == Task::gather ? "gather_masks" : "mask_iou";
}

ShapeReader reader_of(Task task, const Shape& shape) {
  if (task == Task::iou) return {name_of(task), shape, {"N", "M", "H", "W", "dtype", "b_dtype"}};
  if (task == Task::gather) return {name_of(task), shape, {"N", "H", "W", "dtype", "own"}};
  return {name_of(task), shape, {"N", "H", "W", "dtype", "own", "threshold", "reverse"}};
}

float threshold_of(const ShapeReader& reader) {
  const std::string word = reader.find("threshold").value_or("0.7");
  const auto number = parse_number(word);
  if (!number) reject("suppress_masks: threshold is '{}', but must be a number", word);
  return static_cast<float>(*number);
}

struct Keys {
  Task task;
  std::int64_t n, m, h, w;
  DType dtype, b_dtype;
  float threshold;
  bool reverse;
  std::vector<std::int64_t> counts;  // as even as can be with the larger ones first, but for rank 0's `own`

  Keys(Task of, const Shape& shape, int ranks = 1) : task(of) {
    constexpr std::int64_t kDefaultSide = 288;
    const ShapeReader reader = reader_of(task, shape);
    n = reader.size("N");
    m = task == Task::iou ? reader.size("M") : 0;
    h = reader.size("H", kDefaultSide);
    w = reader.size("W", kDefaultSide);
    dtype = reader.dtype("dtype", DType::f32);
    b_dtype = reader.dtype("b_dtype", dtype);
    threshold = threshold_of(reader);
    reverse = reader.flag("reverse", false);
    const bool logits = dtype == DType::f32 || dtype == DType::bf16 || dtype == DType::f16;
    if (!logits && (task != Task::iou || (dtype != DType::boolean && dtype != DType::u8))) {
      reject("{}: dtype is {}, but must be {}", name_of(task), to_string(dtype),
             task == Task::iou ? "f32, bf16, f16, bool or u8" : "f32, bf16 or f16");
    }
    if (const int most = task == Task::iou ? 1 : abi::kMaxRanks; ranks < 1 || ranks > most)
      reject("{}: {} ranks were asked for, but it runs on at least 1 and at most {}", name_of(task), ranks, most);
    check_counts(name_of(task), Tensor(nullptr, dtype, {std::max(n, m), h, w}, Device::host()), {}, {});
    counts.push_back(reader.size("own", (n + ranks - 1) / ranks));
    if (counts[0] > n) reject("{}: own is {}, but all ranks hold only N = {} objects", name_of(task), counts[0], n);
    for (int rank = 1; rank < ranks; ++rank) counts.push_back((n - counts[0] + ranks - 1 - rank) / (ranks - 1));
  }

  // For a rank that holds `own` objects.
  [[nodiscard]] Forms inputs(std::int64_t own) const {
    if (task == Task::iou) return {{"a", {dtype, {n, h, w}}}, {"b", {b_dtype, {m, h, w}}}};
    Forms forms{{"masks", {dtype, {own, h, w}}}, {"scores", {dtype, {own}}}};
    if (task == Task::suppress) forms.insert({"last_occluded", {DType::i64, {n}}});
    return forms;
  }

  [[nodiscard]] Forms outputs() const {
    if (task == Task::iou) return {{"out", {DType::f32, {n, m}}}};
    Forms forms{{"out", {DType::f32, {n, h, w}}}, {"out_scores", {DType::f32, {n}}}};
    if (task == Task::suppress) forms.insert({{"suppressed", {DType::boolean, {n}}}, {"areas", {DType::i64, {n}}}});
    return forms;
  }
};

template <Task Of>
auto arguments_of(const Keys& keys, const Tensors& tensors, Group* group) {
  if constexpr (Of == Task::iou) {
    return MaskIou{.a = tensors.at("a"), .b = tensors.at("b"), .out = tensors.at("out")};
  } else if constexpr (Of == Task::gather) {
    return GatherMasks{.masks = tensors.at("masks"),
                       .scores = tensors.at("scores"),
                       .num_obj_per_gpu = keys.counts,
                       .out = tensors.at("out"),
                       .out_scores = tensors.at("out_scores"),
                       .group = group};
  } else {
    return SuppressMasks{.masks = tensors.at("masks"),
                         .scores = tensors.at("scores"),
                         .num_obj_per_gpu = keys.counts,
                         .last_occluded = tensors.at("last_occluded"),
                         .iou_threshold = keys.threshold,
                         .reverse = keys.reverse,
                         .out = tensors.at("out"),
                         .out_scores = tensors.at("out_scores"),
                         .suppressed = tensors.at("suppressed"),
                         .areas = tensors.at("areas"),
                         .group = group};
  }
}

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
  const ShapeReader given = reader_of(task, shape);
  const auto imply = [&](const char* key, const std::string& value) {
    if (!given.has(key)) shape.emplace(key, value);
  };
  for (const auto& [name, array] : inputs) {
    if (task == Task::iou ? name != "a" && name != "b" : name != "masks") continue;
    if (array.sizes().size() != 3)
      reject("{}: {} is {}, but must have 3 dimensions", name_of(task), name, to_string(array.sizes()));
    imply(name == "b" ? "M" : "N", std::to_string(array.sizes()[0]));
    imply("H", std::to_string(array.sizes()[1]));
    imply("W", std::to_string(array.sizes()[2]));
    if (array.dtype() == DType::f16) imply("dtype", "f16");
  }
}

// Noisy discs, of which every fourth is a near twin of the one before, so that some are suppressed.
void draw_discs(Array& stack, std::mt19937_64& random) {
  const auto [count, height, width] = std::tuple(stack.sizes()[0], stack.sizes()[1], stack.sizes()[2]);
  const bool binary = size_of(stack.dtype()) == 1;
  const auto up_to = [&](std::int64_t most) {
    return static_cast<double>(random() >> 11) * 0x1p-53 * static_cast<double>(most);
  };
  double row = 0, column = 0, radius = 0;
  for (std::int64_t mask = 0, index = 0; mask < count; ++mask) {
    if (mask % 4 != 1) {
      row = up_to(height);
      column = up_to(width);
      radius = (0.05 + 0.2 * up_to(1)) * static_cast<double>(std::max(height, width));
    }
    for (std::int64_t y = 0; y < height; ++y) {
      for (std::int64_t x = 0; x < width; ++x) {
        const double down = static_cast<double>(y) - row;
        const double across = static_cast<double>(x) - column;
        const double logit = radius - std::sqrt(down * down + across * across) + up_to(2) - 1;
        stack.set(index++, !binary ? logit : logit > 0 ? 1 : 0);
      }
    }
  }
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

// The results are exact, so any difference is an infinite error.
template <Task Of>
Verdict verify(const Shape& shape, const Arrays& inputs, const Arrays& results, int /*rank*/, int ranks) {
  Verdict verdict;
  for (const auto& [name, expected] : expected_of(Keys(Of, shape, ranks), inputs)) {
    const Array& got = results.at(name);
    for (std::int64_t i = 0, count = expected.elements(); i < count; ++i) {
      const double value = got.get(i);
      const double wanted = expected.get(i);
      if (value != wanted && !(std::isnan(value) && std::isnan(wanted))) verdict.error = INFINITY;
    }
    verdict.checked = verdict.total += expected.elements();
  }
  return verdict;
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
