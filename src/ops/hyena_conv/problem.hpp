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
inline constexpr int kHalfWarpBits = 9;  // for f32, whose short sequences have no tensor cores
inline constexpr std::int64_t kMostSegment = 128 * kSegmentTiles;

// How far back a window may look. f32 has only the direct method, which is slower than a transform beyond the first of
// these, unless the sequence would fill less than half of the smallest one.
inline constexpr int kMostDirectHalo = 64;
inline constexpr int kMostF32Halo = 128;
inline constexpr int kMostHalo = 256;

using Access = std::uint8_t;  // kByStrides, or one of those after it

// How segments.cu takes whole sequences, or their heads.
struct SegmentsKind {
  std::uint8_t kib;                       // of a block's dynamic shared memory, or 0 if it does not
  bool tensor_cores, eights;              // the latter if those take eight channels of one filter at once
  bool x1_across, x2_across, out_across;  // whether their pieces go across the channels
};

// All that changes the plan. Lengths and the numbers of rows enter only through a few classes and choices.
struct Problem {
  std::uint8_t ranks;
  DType dtype, filter_dtype;
  bool windowed;      // a short filter, which across ranks needs only a halo
  std::uint8_t bits;  // the halo's if windowed, else those of the power of two that holds a sequence
  bool brief;         // one rank, and sequences far shorter than a tile
  SegmentsKind segments;
  bool segments_win;
  bool sharded;           // windowed, and the filters must first be gathered
  bool apart;             // some input's samples are no neighbours, so blocks load tiles together
  Access x1, x2, v, out;  // to tiles

  // By transforms.
  bool quads;            // across ranks: every chunk is whole quads, of the inputs or of their copies
  Access samples, taps;  // of whole sequences
  // A sequence a little longer than a power of two can wrap around a transform of that size. That may spoil its first
  // results, which another transform then makes from the sequence's head alone.
  bool wraps;
  SegmentsKind head_segments;                // if that takes the place of the transform
  std::uint8_t head_bits;                    // or 0 if none is spoilt
  std::uint8_t padded_eighths, padded_bits;  // a library's transform has that many eighths of 2^bits points
};

// Whole sequences or their heads, in rounds that bound the workspace.
struct Pass {
  Sequences sequences;
  Spectra spectra;
  std::int64_t rounds, round_sequences, round_spectra;
};

// The same for a library, which transforms a power of two of rows at once.
struct PaddedPass {
  Sequences sequences;
  Padded padded;
  void* workspace;
  std::int64_t rounds, signal_rows, filter_rows, rows;
};

struct SegmentsPass {
  Segments cut;
  std::int64_t jobs;
};

struct LaunchArgs {
  Rows out, x1, x2, v;
  Extent extent;
  Filters filters;
  std::int64_t tiles, brief_blocks;
  SegmentsPass segments, head_segments;

  // Windowed, across ranks.
  History history;
  Filters gathered;
  std::int64_t halo_bytes, share_bytes, gathered_taps, channels;

  // By transforms.
  Rows whole;  // in workspace: the sequences that this rank convolves
  Extent whole_extent;
  Rows x1_copy, x2_copy, v_copy;  // in workspace, of inputs whose samples lie apart
  Pass plain, wrapped, head;
  PaddedPass library;
  std::int64_t whole_bytes, copy_bytes, sequence_count, traded_tiles;
};

// The type in which x2 * v, and its convolution, cross between ranks.
inline DType wide_type(DType dtype) { return dtype == DType::f16 ? DType::f32 : dtype; }

// Whether ranks trade samples for channels, and so convolve whole sequences.
inline bool trades(const Problem& problem) { return problem.ranks > 1 && !problem.windowed; }

// Of what is convolved, and of the filters.
inline DType whole_type(const Problem& problem) { return trades(problem) ? wide_type(problem.dtype) : problem.dtype; }
inline DType gathered_type(const Problem& problem) { return problem.sharded ? DType::f32 : problem.filter_dtype; }

inline std::int64_t padded_size(const Problem& problem) {
  return std::int64_t{problem.padded_eighths} << (problem.padded_bits - 3);
}

// Of signals, and of filters. Both together should stay in the L2.
inline std::int64_t most_padded_rows(const Problem& problem) {
  return std::int64_t{1} << (problem.padded_bits < 22 ? 22 - problem.padded_bits : 0);
}

// For the first `length` samples of each chunk, or of each whole sequence if ranks trade.
SegmentsKind prepare_segments(std::int64_t length, const Problem& problem, const LaunchArgs& args, SegmentsPass& pass);

Problem prepare(const HyenaConv& call, const RankInfo& group, LaunchArgs& args);

}  // namespace shapejit::detail::hyena
