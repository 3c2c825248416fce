// What the mask kernels take from the host. Both sides compile this file, after common/abi.cuh.
#pragma once

namespace shapejit::abi::masks {

using abi::Element;

inline constexpr int kThreads = 256;
inline constexpr int kWarps = kThreads / 32;
inline constexpr int kGatherThreads = 512;

// A warp packs one step of a mask into 64 bytes, and a block one segment.
inline constexpr u32 kStepPixels = 512;
inline constexpr u32 kStepBytes = kStepPixels / 8;
inline constexpr u32 kSegmentPixels = kThreads / 32 * kStepPixels;

// A block compares kTile masks with kTile others. A warp of it may read the bits of kOverread masks past the last.
inline constexpr int kTile = 128;
inline constexpr int kOverread = 64;

// A warp reads one segment's areas of so many masks from one line, and the next segment's at a constant offset.
inline constexpr u32 kAreaGroup = 32;

// Beyond so many masks, sifting those that all overlap would take too long.
inline constexpr u32 kMostSifted = 128;

// A warp that sifts copies so many steps at once.
inline constexpr int kSiftedSteps = 3;

// Which masks are copied to the output while they are packed.
inline constexpr int kCopyNone = 0;
inline constexpr int kCopyAll = 1;
inline constexpr int kCopySafe = 2;  // those that are unlikely to be suppressed; the others wait for the verdict
inline constexpr int kCopyAsIs = 3;  // all, to an output of their own type

// Under kCopySafe, a mask's risk is the number of masks that it would yield to, in a sample of so many.
inline constexpr u32 kRiskSample = 32;

inline constexpr int kMaxAxes = 7;

// Masks of any trailing shape. Strides count elements.
struct Stack {
  void* data;
  i64 count, pixels, stride;
  int axes;  // of one mask, innermost first, with those that act as one merged; at least 1
  u32 axis_size[kMaxAxes];
  i64 axis_stride[kMaxAxes];
};

// One value for each object; `data` is null where the caller gave none.
struct List {
  void* data;
  i64 stride;
  Element element;
};

// A stack, packed. Pixels past the end of a mask are zeros, and their order within a step is the pack kernel's own.
// A segment's area is the sum of a word's two halves. Each half counts the pixels in half of the image's columns.
struct Bits {
  void* steps;  // [step][mask][kStepBytes]
  u32* areas;   // [mask / kAreaGroup][segment][mask % kAreaGroup]
  i64 count, pixels;
  u32 column_step;  // 2^32 over the image's width
};

// Where blocks that share a tile add up: kTile^2 sums for each tile, then the steps that are done for each.
struct Sums {
  u32* data;
  i64 tiles;  // zero if no tile is shared
};

// What is known of each object, and what is found out.
struct Objects {
  List scores, last_occluded;
  List out_scores, suppressed, areas;
  float threshold;
  bool reverse;
  u32 put_off_risk;  // the least at which a mask's copy waits for the verdict
  u32* undecided;    // in workspace, if the masks are screened: whether that left any to the product
  List prompts;
};

// Sorting compares all pairs of objects, and `greedy` holds a bit for each in shared memory.
inline constexpr i64 kMostSorted = 1 << 18;

// An object, at its place in the order.
struct alignas(16) Sorted {
  u32 object;
  u32 group;  // the first place of its prompt
  float score;
  u32 earlier;  // objects of its prompt that have a lower index
};

// Either list may be absent. The rest is workspace.
struct Sorting {
  List scores, prompts;
  i64 count;
  Sorted* order;  // by place
  u32* places;    // by object
  u32* cleared;
  i64 cleared_words;
};

// Of resized masks, a warp surveys so many rows of the source, and interpolates a patch of the result.
inline constexpr int kSurveyedRows = 4;
inline constexpr int kPatchRows = 4;
inline constexpr int kPatchColumns = 128;
inline constexpr int kPatchThreads = 128;

// What is counted for each resized mask.
inline constexpr int kContestTallies = 2;
inline constexpr int kRenderTallies = 5;
inline constexpr u32 kMostTallyCopies = 16;

struct Axis {
  u32 from, to;
  float scale;  // from / to
};

// A job is one strip of columns in one band of rows. If rows are added, the gaps between the source's are cut into
// bands; otherwise each row of the result is one.
struct Resizing {
  View masks;
  Axis down, across;
  bool copies;  // neither size changes
  u32 strips, bands_in_gap, jobs;
  u32 zone_step;     // 2^32 over the source's width
  u32 tally_copies;  // a power of two
  u32* busy;         // in workspace: [row][mask], a bit for each zone
};

// A payload starts with its objects' scores as f32, padded to 16 bytes.
SHAPEJIT_BOTH_SIDES i64 score_bytes(i64 objects) { return (objects + 3) / 4 * 16; }

// Rank r holds objects first[r] to first[r + 1]. Kernels take a prefix of the host's Shares<kMaxRanks>.
template <int Ranks>
struct Shares {
  i64 first[Ranks + 1];
};

}  // namespace shapejit::abi::masks
