// What the sources of hyena_mixer share, with each other and with its backward pass.
#pragma once

#include "common/abi.cuh"
#include "hyena_mixer/abi.cuh"
#include "op/keys.hpp"
#include "plan/built_in.hpp"
#include "shapejit/hyena_mixer.hpp"

namespace shapejit::detail::mixer {

using namespace abi::mixer;

// As many as the tensor cores' sums have registers for. Longer filters all have the same plans.
inline constexpr int kMostProductTaps = 129;
inline constexpr int kMostWindowTaps = 32;

// What keeps a large GPU busy.
inline constexpr std::int64_t kMultiprocessors = 132;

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

Strided strided_of(const std::optional<Tensor>& tensor);

// With lag 0 first.
Strided taps_of(const std::optional<Tensor>& filter, bool flipped);

// Whether all of an array's rows are contiguous, and whole aligned runs of so many bytes.
bool has_runs(const Strided& array, std::int64_t columns, DType dtype, std::int64_t bytes);

inline std::int64_t rows_of(const Mixer& mixer) { return std::int64_t{mixer.batch} * mixer.chunks; }

// What the notation cannot express. `op` starts the message.
void check_arguments(std::string_view op, const HyenaMixer& call);

Problem prepare(const HyenaMixer& call, const RankInfo& ranks, LaunchArgs& args);

// "step" serves one token, and "scan" a modal filter, as does "chained", whose blocks take turns. For taps, "window"
// holds a few in registers, "toeplitz" uses the tensor cores, and "direct" takes any number. "generic" is one of these
// with the sizes and the parameters' types left to the launch.
std::vector<Plan> plans(const Problem& problem, Arch arch);

// How far a plan goes: across ranks, to the rows of z before each chunk, then to all of the state before it; then to
// the filter's sums, which it puts in `out` as f32; or to the result.
enum class Goal : std::uint8_t { rows, inner, sums, result };

// The default plan, or the generic one, for a call without a state.
Plan plan_up_to(Goal goal, const Problem& problem, Arch arch, bool generic);

// Those that row.cuh takes.
std::vector<Constant> row_constants(const Problem& problem, bool generic, bool ungated = false);

// See Planner::generic_variants.
std::vector<Problem> generic_variants(const Problem& problem);

// Plain host code, in double precision.
Verdict compare_with_reference(const Keys& keys, const Arrays& inputs, const Arrays& results);

// Like a trained model's.
void make_inputs(const Keys& keys, Arrays& inputs, std::mt19937_64& random);

}  // namespace shapejit::detail::mixer
