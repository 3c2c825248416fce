#include <algorithm>
#include <bit>
#include <cmath>

#include "core/numbers.hpp"
#include "ops/masks/resized.hpp"
#include "plan/layout.hpp"

namespace shapejit::detail::masks::resized {
namespace {

constexpr std::int64_t kEnoughTallies = 4096;  // of one kind, for atomics seldom to meet

abi::View view_of(const Tensor& stack) {
  return make_view(stack.data(), {stack.sizes()[0], stack.sizes()[1], stack.sizes()[2]},
                   {stack.strides()[0], stack.strides()[1], stack.strides()[2]});
}

Axis axis_of(std::int64_t from, std::int64_t to) {
  return {.from = static_cast<abi::u32>(from),
          .to = static_cast<abi::u32>(to),
          .scale = static_cast<float>(from) / static_cast<float>(std::max<std::int64_t>(to, 1))};
}

Problem resizing_problem(const Tensor& masks, std::array<std::int64_t, 2> size, int tallies, LaunchArgs& args) {
  const auto [height, width] = size;
  const std::int64_t count = masks.sizes()[0], rows = masks.sizes()[1], columns = masks.sizes()[2];
  const std::int64_t strips = ceil_div(width, kPatchColumns);
  const std::int64_t bands_in_gap = ceil_div(height, std::max<std::int64_t>(rows, 1) * kPatchRows);
  const std::int64_t copies = std::clamp<std::int64_t>(kEnoughTallies / (count + 1), 1, kMostTallyCopies);
  args.patch_jobs = masks.elements() == 0 ? 0 : strips * (height > rows ? (rows + 1) * bands_in_gap : height);
  args.survey_jobs = count * std::max<std::int64_t>(ceil_div(rows, kSurveyedRows), 1);
  args.busy_bytes = count * rows * std::int64_t{sizeof(abi::u32)};
  args.resizing = {.masks = view_of(masks),
                   .down = axis_of(rows, height),
                   .across = axis_of(columns, width),
                   .copies = height == rows && width == columns,
                   .strips = static_cast<abi::u32>(strips),
                   .bands_in_gap = static_cast<abi::u32>(bands_in_gap),
                   .jobs = static_cast<abi::u32>(args.patch_jobs),
                   .zone_step = UINT32_MAX / std::max(static_cast<abi::u32>(columns), 1U),
                   .tally_copies = std::bit_floor(static_cast<abi::u32>(copies)),
                   .busy = nullptr};
  args.sorting.count = count;
  args.sorting.cleared_words = count * tallies * args.resizing.tally_copies;
  return {.dtype = masks.dtype(), .renders = false, .strided = args.resizing.masks.stride[2] != 1, .width = 1};
}

}  // namespace

std::array<std::int64_t, 2> size_asked_for(const Dims& masks, std::int64_t height, std::int64_t width) {
  return {height == kOwnSize ? masks[1] : height, width == kOwnSize ? masks[2] : width};
}

Problem prepare_contest(const SuppressShrunken& call, const RankInfo& /*ranks*/, LaunchArgs& args) {
  args.sorting.prompts = list_of(call.prompts);
  args.keep = list_of(call.keep);
  args.threshold = call.threshold;
  // Below this a blend may be infinite, and a weight of zero then makes a NaN, which takes the pixel from all.
  args.lowest = -0x1p127F;
  return resizing_problem(call.masks, size_asked_for(call.masks.sizes(), call.height, call.width), kContestTallies,
                          args);
}

Problem prepare_rendering(const RenderMasks& call, const RankInfo& /*ranks*/, LaunchArgs& args) {
  args.sorting.scores = list_of(call.scores);
  if (call.scores) args.sorting.prompts = list_of(call.prompts);
  args.rendered = view_of(call.rendered);
  args.boxes = make_view(call.boxes.data(), {call.boxes.sizes()[0], 1, call.boxes.sizes()[1]},
                         {call.boxes.strides()[0], 0, call.boxes.strides()[1]});
  args.areas = list_of(call.areas);
  args.lowest = -HUGE_VALF;

  Problem problem = resizing_problem(call.masks, {call.height, call.width}, kRenderTallies, args);
  const abi::View& out = args.rendered;
  const auto offsets = static_cast<std::uintptr_t>(out.size[2] | out.stride[0] | out.stride[1]);
  problem.renders = true;
  problem.width = out.stride[2] == 1 && (reinterpret_cast<std::uintptr_t>(out.data) | offsets) % 4 == 0 ? 4 : 1;
  return problem;
}

}  // namespace shapejit::detail::masks::resized
