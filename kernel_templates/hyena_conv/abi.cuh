// What the convolution's kernels take from the host. Both sides compile this file, after common/abi.cuh.
#pragma once

namespace shapejit::abi::hyena {

using abi::Element;

// A warp's tile is kTileChannels by kTileSamples, and a block has a tile for each warp.
inline constexpr int kTileChannels = 4;
inline constexpr int kTileSamples = 256;
inline constexpr int kTileElements = kTileChannels * kTileSamples;
inline constexpr int kTileWarps = 8;
inline constexpr int kTradeWarps = 16;  // in kernels that wait for peers, and so have few blocks

// A block transposes its tiles through so many elements of shared memory for each warp.
inline constexpr int kStageElements = kTileChannels * (kTileSamples + 2);

// A lane's quads of one channel: the tile's, and those of a halo before it.
SHAPEJIT_BOTH_SIDES int signal_quads(int halo) { return (halo + kTileSamples + 127) / 128; }

// The quads of shared memory through which a warp gets that many of each channel. The surplus spreads neighbouring
// warps' over the banks.
SHAPEJIT_BOTH_SIDES int hand_over_pitch(int quads, int element_bytes) {
  return quads * kTileChannels * 32 + 4 / element_bytes;
}

// What a kernel may assume about a tensor: nothing; a step of 1 or -1 in time; or aligned packs along one axis.
inline constexpr unsigned char kByStrides = 0, kForwards = 1, kBackwards = 2, kTimePacks = 3, kChannelPacks = 4;

// In a block's transform each thread holds kThreadPoints values. For the filter's spectrum it has room for so many more
// in shared memory, so that 512 threads fit a multiprocessor.
inline constexpr int kThreadPoints = 32;
inline constexpr int kStashedPoints = 24;
inline constexpr int kColumnThreads = 128;
inline constexpr int kMostLevelBits = 4;
inline constexpr int kMessageThreads = 1024;

// Sequences of up to kBriefSamples share a block's places. Each takes a power of two of them, and a thread four.
inline constexpr int kBriefSamples = 64;
inline constexpr int kBriefPlaces = 1024;
inline constexpr int kBriefThreads = kBriefPlaces / 4;

SHAPEJIT_BOTH_SIDES u32 brief_time_bits(u32 length) {
  u32 bits = 2;
  while (1U << bits < length) ++bits;
  return bits;
}

inline constexpr int kSegmentThreads = 256;
inline constexpr int kRun = 8;           // the samples whose sums a thread holds, tap by tap
inline constexpr int kSegmentTiles = 6;  // of 128 samples, whose sums a warp holds for the tensor cores
inline constexpr int kHeldBlocks = 19;   // of a filter's Toeplitz blocks, by a warp

SHAPEJIT_BOTH_SIDES u32 toeplitz_blocks(u32 taps) { return (taps + 30) / 16; }

// A load of a piece may touch elements that are less than kPieceMargin from its first.
inline constexpr int kPieceBytes = 16;
inline constexpr int kPieceMargin = 12;

// For dividends whose quotient is less than 2^10, and whose product with it is less than 2^22.
struct SmallDivisor {
  u32 value, inverse;
};

SHAPEJIT_BOTH_SIDES SmallDivisor small_divisor(u32 value) { return {value, ((1U << 22) + value - 1) / value}; }
SHAPEJIT_BOTH_SIDES u32 operator/(u32 dividend, SmallDivisor divisor) { return dividend * divisor.inverse >> 22; }

// How the first `length` samples of all sequences are cut into jobs, and a job's rows of shared memory.
struct Segments {
  // A plain tensor's pieces are neighbours in memory, and its offsets grow along every axis and fit an int within a
  // job.
  i64 plain_taps;               // their extent if they are plain, else 0
  u32 plain_inputs, plain_out;  // the output's pieces are also whole and aligned
  u32 length, taps;
  u32 channel_bits, across;      // of a job's channels, and the jobs side by side
  u32 segment_length, segments;  // the same along time
  u32 halo;                      // the samples that a job reads before its own, unless it is the first
  u32 lines_at_once;             // of eight channels that share a filter
  u32 job_filters, all_filters;
  u32 signal_pitch, gate_pitch, tap_pitch;
  SmallDivisor row_pieces, tap_pieces;
};

// Activations, as [batch, channel, time] whatever their order in memory. Strides count elements.
struct Rows {
  void* data;
  i64 batch_stride, channel_stride, time_stride;
};

// One rank's activations. Its samples are `chunks` stretches of the sequence: two in zigzag, else one.
struct Extent {
  u32 batch, channels, chunks, chunk_length;
};

SHAPEJIT_BOTH_SIDES u32 tile_count(const Extent& extent) {
  return extent.batch * extent.chunks * ((extent.chunk_length + kTileSamples - 1) / kTileSamples) *
         ((extent.channels + kTileChannels - 1) / kTileChannels);
}

// Channel d uses filter (first_channel + d) / group_dim, and the bias at first_channel + d.
struct Filters {
  void* taps;
  i64 filter_stride, tap_stride;
  void* bias;  // null if there is none
  i64 bias_stride;
  Element bias_element;
  u32 length, group_dim, first_channel;
};

// Whole sequences, numbered channel * batch + batch row so that those of one filter are neighbours. Round n of a call
// takes `per_round` of them from n * per_round on. Results before `first_result` are not written.
struct Sequences {
  i64 round;
  u32 count, per_round, batch, length, first_result;
};

// A sequence may be longer than its transform by this fraction of that.
inline constexpr int kWrappedPart = 4;

// A round's spectra, of 2^bits complex values each.
struct Spectra {
  void* data;
  u32 bits;
};

// A round's sequences and filters as rows of f32, for a library that transforms `size` points in place.
struct Padded {
  void *signals, *filters;
  u32 size, signal_rows, filter_rows;
};

inline constexpr int kPaddedThreads = 256;
inline constexpr int kPaddedPlaces = 4 * kPaddedThreads;  // that a block takes at once

// The spectrum has size / 2 + 1 complex values.
SHAPEJIT_BOTH_SIDES u64 padded_pitch(u64 size) { return size + 2; }

// What precedes each of a rank's chunks: x2 * v as [batch][channel][filter length - 1], padded to whole quads.
struct History {
  void* data;
  float* poison;  // 0, or NaN if the group has failed
  u32 chunk_pitch;
};

inline constexpr int kNobody = -1;

// The rank that holds the chunk before chunk `chunk` of `rank`.
SHAPEJIT_BOTH_SIDES int predecessor(int rank, u32 chunk, int ranks) {
  return chunk == 0 ? rank - 1 : rank + (rank + 1 < ranks ? 1 : 0);
}

// The chunk of `from` whose end `to` needs, or kNobody.
SHAPEJIT_BOTH_SIDES int chunk_wanted(int from, int to, u32 chunks, int ranks) {
  if (predecessor(to, 0, ranks) == from) return 0;
  if (chunks == 1 || predecessor(to, 1, ranks) != from) return kNobody;
  return from == to ? 0 : 1;
}

// What ranks trade of a long convolution. A rank's chunks of all batch rows, each padded to whole quads, follow each
// other, and a tile runs on from one into the next. Tiles are laid out as if every rank had a full share of channels.
struct Traded {
  u32 channels, share;
  u32 chunk_quads;
  u64 quads;  // of one channel

  static constexpr u32 kTileQuads = kTileSamples / 4;
};

SHAPEJIT_BOTH_SIDES Traded traded_of(const Extent& extent, u32 ranks) {
  const u32 chunk_quads = (extent.chunk_length + 3) / 4;
  return {extent.channels, (extent.channels + ranks - 1) / ranks, chunk_quads,
          u64{extent.batch} * extent.chunks * chunk_quads};
}

SHAPEJIT_BOTH_SIDES u32 tiles_across(const Traded& traded) {
  return (traded.share + kTileChannels - 1) / kTileChannels;
}

// Of the channels that `owner` convolves, how many quads lie in the tiles before one. They travel without gaps.
SHAPEJIT_BOTH_SIDES u64 quads_before(const Traded& traded, u32 owner, u32 tile) {
  const auto at_most = [](u64 value, u64 most) { return value < most ? value : most; };
  if (tile == 0) return 0;
  const u64 channels = at_most(traded.channels - at_most(u64{owner} * traded.share, traded.channels), traded.share);
  const u64 first = at_most(u64{tile / tiles_across(traded)} * Traded::kTileQuads, traded.quads);
  return first * channels + at_most(u64{tile % tiles_across(traded)} * kTileChannels, channels) *
                                at_most(traded.quads - first, Traded::kTileQuads);
}

}  // namespace shapejit::abi::hyena
