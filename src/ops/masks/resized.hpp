// What the sources of the operators that resize masks share, in the order in which a call meets them.
#pragma once

#include <array>

#include "ops/masks/operator.hpp"
#include "shapejit/resized_masks.hpp"

namespace shapejit::detail::masks::resized {

// No size changes the plan.
struct Problem {
  DType dtype;
  bool renders;
  bool strided;        // the logits of a row lie apart
  std::uint8_t width;  // the rendered pixels that one access may move
};

struct LaunchArgs {
  Resizing resizing;
  Sorting sorting;
  std::int64_t survey_jobs, patch_jobs, busy_bytes;
  float lowest;  // the survey passes over logits from this one up to zero

  List keep;
  float threshold;

  abi::View rendered, boxes;
  List areas;
};

// With kOwnSize as the masks'.
std::array<std::int64_t, 2> size_asked_for(const Dims& masks, std::int64_t height, std::int64_t width);

Problem prepare_contest(const SuppressShrunken& call, const RankInfo& ranks, LaunchArgs& args);
Problem prepare_rendering(const RenderMasks& call, const RankInfo& ranks, LaunchArgs& args);

// "patches" is compiled for the call's layouts, and "generic" for any.
std::vector<Plan> plans(const Problem& problem, Arch arch);
std::vector<Problem> generic_variants(const Problem& problem);

Verdict compare_contest(const Keys& keys, const Arrays& inputs, const Arrays& results);
Verdict compare_rendering(const Keys& keys, const Arrays& inputs, const Arrays& results);

}  // namespace shapejit::detail::masks::resized
