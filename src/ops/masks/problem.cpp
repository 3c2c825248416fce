#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/numbers.hpp"
#include "ops/masks/operator.hpp"
#include "plan/layout.hpp"

namespace shapejit::detail::masks {
namespace {

constexpr std::int64_t kSiftBlocks = 512;       // more than a large GPU holds, so that idle ones are replaced
constexpr std::int64_t kMostSiftParts = 11;     // each repeats the mask's comparisons
constexpr std::int64_t kShortestStretch = 6;    // steps; a shorter one costs more to add up than to compute
constexpr std::int64_t kMostSharedTiles = 600;  // with more, whole tiles keep every multiprocessor busy enough
constexpr std::int64_t kScratchPadding = 4 * 256;
constexpr std::int64_t kLeastPutOffPixels = 1 << 21;

std::int64_t pieces(std::int64_t pixels, std::int64_t each) {
  return std::max<std::int64_t>(ceil_div(pixels, each), 1);
}

std::uint8_t width_of(const Stack& stack, DType dtype) {
  constexpr std::uint8_t kRun = 4;
  const bool aligned =
      reinterpret_cast<std::uintptr_t>(stack.data) % static_cast<std::uintptr_t>(kRun * size_of(dtype)) == 0;
  const bool contiguous = stack.axes == 1 && stack.axis_stride[0] == 1;
  return stack.pixels % kRun == 0 && (stack.count == 0 || (aligned && contiguous && stack.stride % kRun == 0)) ? kRun
                                                                                                               : 1;
}

// A bool is read as a byte, whatever value that holds.
DType read_as(const Tensor& stack) { return stack.dtype() == DType::boolean ? DType::u8 : stack.dtype(); }

Operand operand_of(const Stack& stack) {
  const std::int64_t segments = pieces(stack.pixels, kSegmentPixels);
  return {.stack = stack,
          .bits = {.steps = nullptr, .areas = nullptr, .count = stack.count, .pixels = stack.pixels, .column_step = 0},
          .steps_bytes = stack.count * pieces(stack.pixels, kStepPixels) * kStepBytes,
          .areas_bytes = ceil_div(stack.count, kAreaGroup) * kAreaGroup * segments * std::int64_t{sizeof(abi::u32)},
          .segments = stack.count * segments,
          .pack_blocks = ceil_div(stack.count, kThreads) + stack.count * segments};
}

std::int64_t sift_blocks(const Stack& stack) {
  const std::int64_t count = std::max<std::int64_t>(stack.count, 1);
  const std::int64_t to_fill_gpu = std::min(kSiftBlocks / count, pieces(stack.pixels, kSegmentPixels));
  const std::int64_t to_copy_at_once =
      std::min(2 * kSiftBlocks / count, pieces(stack.pixels, kSiftedSteps * kSegmentPixels));
  const std::int64_t parts = std::min(std::max(to_fill_gpu, to_copy_at_once), kMostSiftParts);
  return stack.count * parts;
}

// The more masks there are, the lower the risk at which suppression is likely. Small calls would feel the added
// latency.
abi::u32 put_off_risk(const LaunchArgs& args) {
  if (args.out.count > kMostSifted) return kRiskSample / 4;
  const bool worth_it = args.out.count * args.out.pixels >= kLeastPutOffPixels;
  return worth_it ? kRiskSample / 2 : kRiskSample + 1;
}

// Of the last axis that has more than one pixel. A mask with a single such axis is taken for a square.
abi::u32 column_step(const Tensor& masks) {
  const std::int64_t pixels = pixels_in(masks.sizes());
  std::int64_t width = 1;
  for (std::size_t axis = masks.sizes().size() - 1; axis > 0 && width == 1; --axis) width = masks.sizes()[axis];
  if (width == pixels) width = std::llround(std::sqrt(pixels));
  return UINT32_MAX / static_cast<abi::u32>(std::clamp<std::int64_t>(width, 1, UINT32_MAX));
}

// Those on and below the diagonal.
std::int64_t lower_tiles(std::int64_t count) {
  const std::int64_t down = ceil_div(count, kTile);
  return down * (down + 1) / 2;
}

// Tiles are shared among blocks if they are few, and their sums take no more than `spare_bytes`.
void divide_pairs(LaunchArgs& args, std::int64_t tiles, std::int64_t spare_bytes) {
  const std::int64_t stretches = pieces(args.a.stack.pixels, kStepPixels) / kShortestStretch;
  const std::int64_t bytes = tiles * (kTile * kTile + 1) * std::int64_t{sizeof(abi::u32)};
  const bool shared = stretches > 1 && tiles <= kMostSharedTiles && bytes <= spare_bytes;
  args.sums.tiles = shared ? tiles : 0;
  args.sums_bytes = shared ? bytes : 0;
  args.pairs_blocks = shared ? tiles * stretches : tiles;
}

template <class Struct>
void divide_payloads(LaunchArgs& args, const Struct& call) {
  abi::i64* first = args.shares.first;
  for (const std::int64_t count : *call.num_obj_per_gpu) {
    first[1] = first[0] + count;
    ++first;
  }
  args.scored = call.scores.has_value();
  args.longest = payload_bytes(args, call.masks.dtype(), std::ranges::max(*call.num_obj_per_gpu));
}

template <class Struct>
Problem gathering_problem(Task task, const Struct& call, const RankInfo& ranks, LaunchArgs& args) {
  args.out = stack_of(call.out);
  args.own_masks = stack_of(call.masks);
  args.own_scores = list_of(call.scores);
  args.objects.out_scores = list_of(call.out_scores);
  if (ranks.ranks > 1) {
    divide_payloads(args, call);
  } else {
    args.objects.scores = args.own_scores;
  }
  args.a = operand_of(ranks.ranks > 1 ? args.out : args.own_masks);
  return {.pixels = args.out.pixels,
          .ranks = static_cast<std::uint8_t>(ranks.ranks),
          .task = task,
          .dtype = call.masks.dtype(),
          .other_dtype = call.out.dtype(),
          .width = std::min(width_of(args.out, call.out.dtype()), width_of(args.own_masks, call.masks.dtype())),
          .in_place = ranks.ranks == 1 && call.masks.elements() > 0 && is_rows_of(call.masks, call.out, 0),
          .few = false};
}

}  // namespace

std::int64_t payload_bytes(const LaunchArgs& args, DType dtype, std::int64_t objects) {
  return (args.scored ? score_bytes(objects) : 0) + objects * args.out.pixels * size_of(dtype);
}

List list_of(const std::optional<Tensor>& tensor) {
  if (!tensor || tensor->elements() == 0) return {};
  return {.data = tensor->data(), .stride = tensor->strides()[0], .element = element_of(tensor->dtype())};
}

float rounded_to(DType dtype, float value) {
  Array rounded(dtype, {1});
  rounded.set(0, value);
  return static_cast<float>(rounded.get(0));
}

Stack stack_of(const Tensor& tensor) {
  Stack stack{.data = tensor.data(),
              .count = tensor.sizes()[0],
              .pixels = pixels_in(tensor.sizes()),
              .stride = tensor.strides()[0],
              .axes = 1,
              .axis_size = {1},
              .axis_stride = {1}};
  for (std::size_t axis = tensor.sizes().size() - 1; axis > 0 && tensor.elements() > 0; --axis) {
    const auto size = static_cast<abi::u32>(tensor.sizes()[axis]);
    const std::int64_t stride = tensor.strides()[axis];
    if (size == 1) continue;
    int last = stack.axes - 1;
    if (stack.axis_size[last] > 1 && stride == stack.axis_size[last] * stack.axis_stride[last]) {
      stack.axis_size[last] *= size;
      continue;
    }
    if (stack.axis_size[last] > 1) last = stack.axes++;
    stack.axis_size[last] = size;
    stack.axis_stride[last] = stride;
  }
  return stack;
}

std::int64_t pixels_in(const Dims& stack) {
  return std::accumulate(stack.begin() + 1, stack.end(), std::int64_t{1}, std::multiplies());
}

bool is_rows_of(const Tensor& part, const Tensor& whole, std::int64_t first) {
  const auto offset = static_cast<std::uintptr_t>(first * whole.strides()[0] * size_of(whole.dtype()));
  return part.dtype() == whole.dtype() &&
         reinterpret_cast<std::uintptr_t>(part.data()) == reinterpret_cast<std::uintptr_t>(whole.data()) + offset &&
         (part.sizes()[0] <= 1 || part.strides()[0] == whole.strides()[0]) &&
         std::equal(part.strides().begin() + 1, part.strides().end(), whole.strides().begin() + 1);
}

Problem prepare_gathering(const GatherMasks& call, const RankInfo& ranks, LaunchArgs& args) {
  return gathering_problem(Task::gather, call, ranks, args);
}

Problem prepare_suppression(const SuppressMasks& call, const RankInfo& ranks, LaunchArgs& args) {
  if (const DType own = call.masks.dtype(); call.out.dtype() != DType::f32 && call.out.dtype() != own) {
    reject("suppress_masks: out is {}, but must be f32{}", to_string(call.out.dtype()),
           own == DType::f32 ? "" : text(", or {} like masks", to_string(own)));
  }
  Problem problem = gathering_problem(Task::suppress, call, ranks, args);
  args.objects.prompts = list_of(call.prompts);
  args.objects.last_occluded = list_of(call.last_occluded);
  args.objects.suppressed = list_of(call.suppressed);
  args.objects.areas = list_of(call.areas);
  args.objects.threshold = call.iou_threshold;
  args.objects.reverse = call.reverse;

  const std::int64_t count = args.out.count;
  const std::int64_t allowance = call.out.elements() * size_of(DType::f32) / 16;
  divide_pairs(args, lower_tiles(count),
               allowance - args.a.steps_bytes - kOverread * kStepBytes - args.a.areas_bytes - kScratchPadding);
  args.sift_blocks = sift_blocks(args.out);
  args.objects.put_off_risk = put_off_risk(args);
  args.a.bits.column_step = column_step(call.out);
  problem.few = count <= kMostSifted;
  problem.prompted = call.prompts.has_value();
  return problem;
}

Problem prepare_iou(const MaskIou& call, const RankInfo& /*ranks*/, LaunchArgs& args) {
  args.a = operand_of(stack_of(call.a));
  args.b = operand_of(stack_of(call.b));
  args.ious = make_view(call.out.data(), {args.a.stack.count, 1, args.b.stack.count},
                        {call.out.strides()[0], 0, call.out.strides()[1]});
  divide_pairs(args, ceil_div(args.a.stack.count, kTile) * ceil_div(args.b.stack.count, kTile), INT64_MAX);
  return {.pixels = args.a.stack.pixels,
          .ranks = 1,
          .task = Task::iou,
          .dtype = read_as(call.a),
          .other_dtype = read_as(call.b),
          // The width sets the order of the bits, so both stacks must use the same.
          .width = std::min(width_of(args.a.stack, call.a.dtype()), width_of(args.b.stack, call.b.dtype())),
          .in_place = false,
          .few = false};
}

Problem prepare_nms(const NmsMasks& call, const RankInfo& /*ranks*/, LaunchArgs& args) {
  args.a = operand_of(stack_of(call.masks));
  const std::int64_t count = args.a.stack.count;
  divide_pairs(args, lower_tiles(count), INT64_MAX);
  args.sorting.scores = list_of(call.scores);
  args.sorting.count = count;
  args.sorting.cleared_words = count * ceil_div(count, 32);
  args.keep = list_of(call.keep);
  args.score_threshold = rounded_to(call.scores.dtype(), call.score_threshold);
  args.least_iou = std::nextafter(call.iou_threshold, HUGE_VALF);
  return {.pixels = args.a.stack.pixels,
          .ranks = 1,
          .task = Task::nms,
          .dtype = read_as(call.masks),
          .other_dtype = DType::f32,
          .width = width_of(args.a.stack, call.masks.dtype()),
          .in_place = false,
          .few = false};
}

}  // namespace shapejit::detail::masks
