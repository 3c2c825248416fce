#include "core/error.hpp"
#include "op/declare.hpp"
#include "ops/masks/resized.hpp"

namespace shapejit {
namespace detail::masks::resized {
namespace {

// An f32 holds the centre of every pixel exactly, and an area takes 32 bits.
bool fits(std::int64_t height, std::int64_t width) {
  constexpr std::int64_t kLongestSide = 1 << 23, kMostPixels = 1 << 30;
  return height <= kLongestSide && width <= kLongestSide && height * width <= kMostPixels;
}

void check_resizing(const char* op, const Tensor& masks, std::array<std::int64_t, 2> size) {
  constexpr const char* kLimits = "the limits are 2^23 pixels in a side and 2^30 in a mask";
  const auto [height, width] = size;
  const Dims& sizes = masks.sizes();
  check_sortable(op, masks);
  if (!fits(sizes[1], sizes[2])) reject("{}: masks is {}; {}", op, to_string(sizes), kLimits);
  if (height < 0 || width < 0) reject("{}: the size is {} by {}, but must not be negative", op, height, width);
  if (!fits(height, width)) reject("{}: the size is {} by {}; {}", op, height, width, kLimits);
  if (masks.elements() == 0 && sizes[0] * height * width > 0)
    reject("{}: masks is {}, which has no pixels to resize to {} by {}", op, to_string(sizes), height, width);
}

void check_contest(const SuppressShrunken& call, const RankInfo& /*ranks*/) {
  check_resizing("suppress_shrunken", call.masks, size_asked_for(call.masks.sizes(), call.height, call.width));
}

void check_rendering(const RenderMasks& call, const RankInfo& /*ranks*/) {
  check_resizing("render_masks", call.masks, {call.height, call.width});
}

// What the two have in common.
template <class Struct>
Declare<Struct> resizing(const char* name, const std::string& more_keys) {
  return Declare<Struct>(name, "N H=288 W=288 height=H width=W dtype=f32|bf16|f16 prompts=false " + more_keys)
      .in(&Struct::masks, "masks: dtype[N, H, W]")
      .in(&Struct::height, "height")
      .in(&Struct::width, "width")
      .in(&Struct::prompts, "prompts?: i64|i32[N]", kPerMask)
      .make_inputs(make_discs);
}

const Declaration& kShrunken = resizing<SuppressShrunken>("suppress_shrunken", "threshold=0.3")
                                   .in(&SuppressShrunken::threshold, "threshold")
                                   .out(&SuppressShrunken::keep, "keep: bool[N]", kPerMask)
                                   .check(check_contest)
                                   .planner(prepare_contest, plans, generic_variants)
                                   .reference(compare_contest)
                                   .listed();

const Declaration& kRender = resizing<RenderMasks>("render_masks", "scores=true")
                                 .in(&RenderMasks::scores, "scores?: f32|bf16|f16[N]", kPerMask)
                                 .out(&RenderMasks::rendered, "rendered: bool[N, height, width]")
                                 .out(&RenderMasks::boxes, "boxes: i32[N, 4]", kPerMask)
                                 .out(&RenderMasks::areas, "areas: i64[N]", kPerMask)
                                 .check(check_rendering)
                                 .planner(prepare_rendering, plans, generic_variants)
                                 .reference(compare_rendering)
                                 .listed();

}  // namespace
}  // namespace detail::masks::resized

void suppress_shrunken(Engine& engine, const SuppressShrunken& call, Stream stream) {
  detail::queue(detail::masks::resized::kShrunken, engine, &call, stream);
}

void render_masks(Engine& engine, const RenderMasks& call, Stream stream) {
  detail::queue(detail::masks::resized::kRender, engine, &call, stream);
}

}  // namespace shapejit
