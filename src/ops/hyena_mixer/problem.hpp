// From a call's tensors to its problem and its LaunchArgs.
#pragma once

#include "common/abi.cuh"
#include "hyena_mixer/abi.cuh"
#include "op/declaration.hpp"
#include "shapejit/hyena_mixer.hpp"

namespace shapejit::detail::mixer {

using namespace abi::mixer;

// As many as the tensor cores' sums have registers for. Longer filters all have the same plans.
inline constexpr int kMostProductTaps = 129;

// All that changes the plan. The batch and the length enter only through the flags of the scan.
struct Problem {
  std::int32_t out_stride;                       // from one sample to the next, if that is D; else abi::kDynamic
  std::int32_t dense_channels, dense_group_dim;  // for one token whose tensors are contiguous in each row; else 0
  std::uint8_t taps;                             // or modes
  std::uint8_t ranks, chunks, width;
  DType dtype;
  std::int8_t featurizer, bias, filter, skip, recent, inner;  // their types, as the kernels' constants
  bool modal, masked, stateful;
  bool aligned;  // z's rows are contiguous, and whole aligned chunks
  bool shared;   // a filter serves enough channels for the tensor cores
  bool paired;   // and whole products of them, whose pairs are aligned in the result
  bool one_token, flipped;
  bool segmented;     // the scan splits the sequence, or ranks do
  bool few_segments;  // so few that blocks can take turns instead
  bool crowded;       // it has more blocks than a GPU has multiprocessors
  bool halved;        // its blocks have 16 channels, since that spreads them more evenly
  bool padding{};
};

// How one method divides the work.
struct Grid {
  Split split;
  std::int64_t blocks;
};

// Of one part of the state.
struct StateSizes {
  std::int64_t before_bytes, after_bytes, sent_bytes;
};

struct LaunchArgs {
  Mixer mixer;
  State state;  // the caller's

  Grid window, toeplitz, direct, scan, generic_scan, step, generic_step, advance;
  abi::u32 summed_segments;
  std::int64_t summing_blocks, generic_summing_blocks, summary_bytes, chain_words, state_elements;
  StateSizes recent, inner;
};

inline int scan_channels(const Problem& problem) { return kLaneChannels / (problem.halved ? 2 : 1); }

// The lanes that share a channel for one token.
int step_lanes(const Problem& problem);
inline constexpr int kGenericStepLanes = 8;

Problem prepare(const HyenaMixer& call, const RankInfo& ranks, LaunchArgs& args);

}  // namespace shapejit::detail::mixer
