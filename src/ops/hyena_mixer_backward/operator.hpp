// What the sources of hyena_mixer_backward share, in the order in which a call meets them.
#pragma once

#include "ops/hyena_mixer/operator.hpp"
#include "shapejit/hyena_mixer_backward.hpp"

// It needs the forward pass's first.
#include "hyena_mixer_backward/abi.cuh"

namespace shapejit::detail::mixer_backward {

using namespace abi::mixer_backward;

struct Problem {
  mixer::Problem forward;
  std::uint8_t wanted;  // the gradients, as bits
  bool aligned_grad_out, aligned_grad_z;
  bool padding{};
};

// The sizes that depend on how a method divides the work.
struct Work {
  Backward backward;
  std::int64_t blocks, seam_blocks, sum_blocks;
  std::int64_t head_bytes, term_bytes[kParameters];
};

struct Correlation {
  Tiles tiles;
  std::int64_t blocks;
};

struct LaunchArgs {
  mixer::LaunchArgs forward;
  Work lanes, products, direct;
  Correlation of_u, of_taps;

  abi::u32 summed_segments;
  std::int64_t summing_blocks, carried_cells;
  std::int64_t sums_bytes, signal_bytes, carry_bytes, later_bytes, sent_head_bytes, sent_inner_bytes;
};

// The blocks of a walk that share a multiprocessor.
inline constexpr int kResidentBlocks = 2;

// The call that these are the gradients of, but for its result.
HyenaMixer forward_of(const HyenaMixerBackward& call, const Tensor& out);

Problem prepare(const HyenaMixerBackward& call, const RankInfo& ranks, LaunchArgs& args);

// They are named as the forward pass's, and hold those to recompute the filter's sums: "scan" for a modal filter, and
// "window", "toeplitz" or "direct" for taps. "generic" is "scan" or "direct" with the sizes, the parameters' types and
// the choice of gradients left to the launch.
std::vector<Plan> plans(const Problem& problem, Arch arch);

// See Planner::generic_variants.
std::vector<Problem> generic_variants(const Problem& problem);

// Plain host code, in double precision.
Verdict compare_with_reference(const Keys& keys, const Arrays& inputs, const Arrays& results);

}  // namespace shapejit::detail::mixer_backward
