// What the sources of fill_holes share, in the order in which a call meets them.
#pragma once

#include "common/abi.cuh"
#include "fill_holes/abi.cuh"
#include "op/keys.hpp"
#include "plan/built_in.hpp"
#include "shapejit/fill_holes.hpp"

namespace shapejit::detail::holes {

using namespace abi::holes;

// All that changes the plan. The number of objects, max_area and working in place do not.
struct Problem {
  std::int32_t height, width;
  DType dtype;
  bool aligned;  // each row of a tile is one aligned access
  std::array<std::uint8_t, 2> unused{};
};

struct LaunchArgs {
  abi::View out, masks;
  PackedCell* packed;
  Labelling labelling;
  std::int64_t count;          // zero if the masks have no pixels
  std::int64_t cells, labels;  // of one mask
  std::int64_t round;
  abi::u32 max_area;
};

Problem prepare(const FillHoles& call, const RankInfo& ranks, LaunchArgs& args);

// "whole" gives each mask to a block, if its labels fit shared memory. "phases" keeps them in workspace, and launches
// once for each phase. "generic" is that with the size of a mask left to the launch.
std::vector<Plan> plans(const Problem& problem, Arch arch);

// See Planner::generic_variants.
std::vector<Problem> generic_variants(const Problem& problem);

// Floods each component, pixel by pixel.
Verdict compare_with_reference(const Keys& keys, const Arrays& inputs, const Arrays& results);

}  // namespace shapejit::detail::holes
