// What the parts of the convolution's backward pass share: its problem, its LaunchArgs, and their functions.
#pragma once

#include <array>
#include <cstdint>

#include "op/keys.hpp"
#include "ops/hyena_conv/plans.hpp"
// It builds on the forward pass's structs.
#include "hyena_conv_backward/abi.cuh"
#include "shapejit/hyena_conv_backward.hpp"

namespace shapejit::detail::hyena_backward {

using namespace abi::hyena_backward;
using abi::hyena_backward::Matrix;

inline constexpr int kLeastBlockBits = 10;
inline constexpr int kMostBlockBits = 14;
inline constexpr std::int64_t kMostMultiprocessors = 160;  // that have workspace for their blocks

// Of a window's taps. f32 has no tensor cores.
constexpr int most_tap_bits(DType dtype) { return dtype == DType::f32 ? 6 : 8; }

// The method sets what crosses ranks, so it depends only on what they all share. `taps` are those that reach an output.
constexpr bool is_windowed(DType dtype, std::int64_t taps, std::int64_t chunk_length) {
  return taps <= 1 << most_tap_bits(dtype) && taps - 1 <= chunk_length;
}

// Transforms send u and w to the channels' owners, and y and du back. A window gathers sharded filters by the first of
// these exchanges, and scatters their gradients by the first of the others.
inline constexpr std::size_t kTradesBefore = 2, kTrades = 4;

// All that changes the plan. On one rank, which gradients are wanted changes only which of its steps it has.
struct Problem {
  std::uint8_t ranks;
  DType dtype, filter_dtype;
  bool windowed;
  std::uint8_t bits;      // of the taps if windowed, else of the transform
  bool pairs, tap_pairs;  // whether these are aligned packs
  // Which steps there are, around the convolutions.
  bool multiplies_before, packs, totals, multiplies_after, totals_shares;
  std::array<bool, kTrades> trades;
};

struct LaunchArgs {
  Parameters parameters;
  Products before, after;
  Sums packing, totals, shares;
  Trade trades[kTrades];  // NOLINT(modernize-avoid-c-arrays): a plan names its entries as fields

  Window window;
  Halos halos;
  std::int64_t halo_bytes;

  Signals signals;
  Jobs jobs;
  void *spectra, *parked;
  std::int64_t job_count, rounds;
  std::int64_t round_points;                     // of all spectra
  std::int64_t round_job_points, parked_points;  // of one spectrum for each job, and for each block
};

Problem prepare(const HyenaConvBackward& call, const RankInfo& group, LaunchArgs& args, Temporaries& temporaries);

// The default first.
std::vector<Plan> plans(const Problem& problem, Arch arch);

// See Planner::generic_variants.
std::vector<Problem> generic_variants(const Problem& problem);

// Plain host code: each gradient as a sum in double precision, with nothing rounded on the way.
Verdict compare_with_reference(const Keys& keys, const Arrays& inputs, const Arrays& results);

}  // namespace shapejit::detail::hyena_backward
