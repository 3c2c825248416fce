// What the mixer's kernels take from the host. Both sides compile this file, after common/abi.cuh.
#pragma once

namespace shapejit::abi::mixer {

// A constant that gives an array's type is an Element, or one of these.
inline constexpr int kAbsent = -2;
inline constexpr int kAnyType = -1;  // the launch says which, or that it is absent

inline constexpr int kMostWidth = 4;
inline constexpr int kMostModes = 32;

// An array of up to three axes. Strides count elements.
struct Strided {
  void* data;  // null if it is absent
  i64 stride[3];
  Element element;
};

// Each is [row][column][age or mode].
struct State {
  Strided recent, inner;
};

// A rank's samples are `chunks` stretches of the sequence: two in zigzag, else one. Row chunk * batch + b is that chunk
// of batch row b.
struct Mixer {
  Strided z, out;  // [batch][time][column]
  Strided featurizer, bias, filter, residues, skip;
  Strided mask;
  u64 mask_bits;  // those of which any makes an element other than zero
  u32 mask_bytes;
  u32 batch, chunks, channels, group_dim;
  int length;  // of a chunk
  int width;   // of the featurizer
  int taps;    // or modes
  bool stateful;

  State before;  // what precedes each row
  State after;   // where the state after the whole sequence goes

  float* summaries;  // [row][segment][mode][channel]: the modes after a segment, had they been zero before it
  u64* chains;       // [row][block of channels][word], for blocks that take a row's tiles in turn
  float* poison;     // 0, or NaN if the group has failed; null without one
};

// A row's blocks: `across` the channels for each of its `segments` of `length` samples.
struct Split {
  u32 across, segments;
  int length;
};

// A warp's channels: one for each lane, or on the tensor cores the rows of a product.
inline constexpr int kLaneChannels = 32;
inline constexpr int kProductChannels = 16;

// The warps of a block in which each works alone, and the samples that each takes at a time.
inline constexpr int kWarps = 4;
inline constexpr int kWindowSteps = 16, kDirectSteps = 32, kProductSteps = 32;
inline constexpr int kProductHalo = 4, kProductSkew = 32;

inline constexpr int kStepThreads = 128;
inline constexpr int kMessageThreads = 1024;
inline constexpr int kKeepThreads = 256;

// In shared memory, where every fourth row is followed by `skew` bytes.
SHAPEJIT_BOTH_SIDES int bytes_of_rows(int rows, int row_bytes, int skew = 0) {
  return rows * row_bytes + rows / 4 * skew;
}

// Groups that start anywhere take another chunk of 16 bytes.
SHAPEJIT_BOTH_SIDES int product_columns(bool paired) { return 3 * kProductChannels + (paired ? 0 : 8); }

// One for each mode and channel of a block, and a line for the tickets.
SHAPEJIT_BOTH_SIDES int chain_words(int modes, int channels) { return (modes + 3) / 4 * 4 * channels + 16; }

// The place in the whole sequence of a rank's chunk.
SHAPEJIT_BOTH_SIDES int place_of(int rank, int chunk, int ranks) { return chunk == 0 ? rank : 2 * ranks - 1 - rank; }

// What crosses ranks: the last rows of z, the last values of u, or a chunk's modes.
enum class Carried : int { rows, values, modes };

// How many of them a column's state has, and how many of those one chunk gives.
SHAPEJIT_BOTH_SIDES int depth_of(const Mixer& mixer, Carried what) {
  return what == Carried::rows ? mixer.width - 1 : mixer.taps - (what == Carried::values ? 1 : 0);
}

SHAPEJIT_BOTH_SIDES int sent_depth(const Mixer& mixer, Carried what) {
  return what == Carried::modes || depth_of(mixer, what) < mixer.length ? depth_of(mixer, what) : mixer.length;
}

// Whether the chunk at place `from` bears on the state before the one at place `to`.
SHAPEJIT_BOTH_SIDES bool reaches(const Mixer& mixer, Carried what, int from, int to) {
  return from < to && (what == Carried::modes || i64{to - from - 1} * mixer.length < depth_of(mixer, what));
}

// Whether it bears on a chunk of `rank`, or on the state that every rank ends with.
SHAPEJIT_BOTH_SIDES bool is_wanted(const Mixer& mixer, Carried what, int from, int rank, int ranks) {
  return reaches(mixer, what, from, rank) ||
         (mixer.chunks == 2 && reaches(mixer, what, from, place_of(rank, 1, ranks))) ||
         (mixer.stateful && reaches(mixer, what, from, static_cast<int>(mixer.chunks) * ranks));
}

}  // namespace shapejit::abi::mixer
