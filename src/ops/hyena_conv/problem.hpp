// From a call's tensors to its problem and its LaunchArgs.
#pragma once

#include <cstdint>

#include "common/abi.cuh"
#include "hyena_conv/abi.cuh"
#include "op/declaration.hpp"
#include "shapejit/hyena_conv.hpp"

namespace shapejit::detail::hyena {

using namespace abi::hyena;

inline constexpr int kLeastBlockBits = 10;

// How far back a window may look. f32 has only the direct method, which is slower than a transform beyond the first of
// these, unless the sequence would fill less than half of the smallest one.
inline constexpr int kMostDirectHalo = 64;
inline constexpr int kMostF32Halo = 128;
inline constexpr int kMostHalo = 256;

// All that changes the plan. Lengths enter only as powers of two, and the numbers of rows not at all.
struct Problem {
  std::uint8_t ranks;
  DType dtype, filter_dtype;
  bool windowed;      // a short filter, which across ranks needs only a halo
  std::uint8_t bits;  // the halo's if windowed, else the transform's
  bool brief;         // one rank, and sequences far shorter than a tile
  bool sharded;       // windowed, and the filters must first be gathered
  // Whether aligned packs can be accessed: of the activations, of the output, of whole sequences and of taps.
  bool quads, out_quads, pairs, tap_pairs;
  bool contiguous, contiguous_taps;  // along whole sequences
};

struct LaunchArgs {
  Rows out, x1, x2, v;
  Extent extent;
  Filters filters;
  std::int64_t tiles, brief_blocks;

  // Windowed, across ranks.
  History history;
  Filters gathered;
  std::int64_t halo_bytes, share_bytes, gathered_taps, channels;

  // By transforms.
  Rows whole;  // in workspace: the sequences that this rank convolves
  Sequences sequences;
  Spectra spectra;
  std::int64_t whole_bytes, rounds, sequence_count, round_sequences, round_spectra;
  std::int64_t traded_tiles;
};

Problem prepare(const HyenaConv& call, const RankInfo& group, LaunchArgs& args);

}  // namespace shapejit::detail::hyena
