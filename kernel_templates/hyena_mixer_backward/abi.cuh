// What the kernels of the mixer's backward pass take from the host, besides the forward pass's Mixer, whose `out` here
// holds the filter's sums. Both sides compile this file, after hyena_mixer/abi.cuh.
//
// dy is the gradient of those sums, and du that of u. They depend on later samples, so warps walk back in time, and
// segments count from a chunk's end: only the earliest may be short.
#pragma once

namespace shapejit::abi::mixer_backward {

using namespace mixer;

// The gradients, of which the parameters' come first.
inline constexpr int kOfFeaturizer = 0, kOfBias = 1, kOfFilter = 2, kOfResidues = 3, kOfSkip = 4, kOfZ = 5;
inline constexpr int kParameters = 5;

// Sets of them, as bits: those that need the gradients of the features, and those that need later samples.
inline constexpr int kThroughFeatures = 1 << kOfZ | 1 << kOfFeaturizer | 1 << kOfBias;
inline constexpr int kThroughFilter = kThroughFeatures | 1 << kOfFilter | 1 << kOfResidues;

// A parameter's gradient, and the terms that it is the sum of: `width` neighbouring columns from each job.
struct Sum {
  float* terms;  // [job][item][column]; null if it is not wanted
  Strided out;   // [group][item]
  u32 jobs, groups, width;
  u32 items, all_items;  // those without terms are zero
  u32 slices, blocks;    // the warps that share a sum, and the blocks of them all
};

// Slot j of `heads` and `carries` has what follows segment j, so slot 0 comes from other ranks.
struct Backward {
  Strided grad_out, grad_z;  // [batch][time][column]
  Split split;
  int following[2];  // the samples of the whole sequence after each chunk, or 2^29 if they are more
  Sum sums[kParameters];

  float* heads;    // [row][slot][age][column]: the gradients of the first features
  float* carries;  // [row][slot][mode][channel][sum or moment]
  float* later;    // [row][age][channel]: dy after the chunk

  float *u, *dy, *du;  // [row][time][channel], for any number of taps
};

// A row's blocks in a correlation: `across` the channels, for each tile of results and each segment of terms.
struct Tiles {
  u32 across, tiles, segments;
  int length;
};

inline constexpr int kStageSteps = 16, kTileResults = 32;
inline constexpr int kSumWarps = 16, kFlatThreads = 256;

// The groups that one warp sums.
SHAPEJIT_BOTH_SIDES u32 groups_per_warp(u32 width) { return width < 32 ? 32 / width : 1; }

// What toeplitz.cu keeps in shared memory for each warp: blocks of dy and of u, and two tables of taps.
SHAPEJIT_BOTH_SIDES int tap_words(int shifts) { return 16 * (shifts + 1); }
SHAPEJIT_BOTH_SIDES int toeplitz_bytes(int shifts) {
  return shifts * bytes_of_rows(16, 64, kProductSkew) + 2 * 9 * 80 + 8 * tap_words(shifts);
}

// Whether the chunk at place `from` bears on the gradients of `rank`.
SHAPEJIT_BOTH_SIDES bool is_wanted_back(const Mixer& mixer, Carried what, int from, int rank, int ranks) {
  return reaches(mixer, what, rank, from) ||
         (mixer.chunks == 2 && reaches(mixer, what, place_of(rank, 1, ranks), from));
}

}  // namespace shapejit::abi::mixer_backward
