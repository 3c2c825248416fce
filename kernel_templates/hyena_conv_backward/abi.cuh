// What the kernels of the convolution's backward pass take from the host. Both sides compile this file, after
// hyena_conv/abi.cuh.
//
// With u = x2 * v and w = grad_out * x1, they find y, the convolution of u and the filter; du, the correlation of w and
// the filter; and the correlation of w and u. The gradients are grad_out * y, du * v, du * x2 and that last one.
#pragma once

namespace shapejit::abi::hyena_backward {

using hyena::Extent;
using hyena::Rows;

// Parameters or their gradients, with a row for each filter: its taps from lag 0 on, or its channels' biases.
struct Matrix {
  void* data;  // null if there is none
  i64 row_stride, column_stride;
  Element element;
};

struct Parameters {
  Matrix taps, bias;
  u32 length, group_dim;
};

// Which results are wanted.
struct Needs {
  bool y, du, taps, bias;
};

// How to access activations: in aligned chunks along an axis, or by elements with neighbouring threads along it.
enum class Access : int { time_chunks, channel_chunks, time_first, channels_first };

struct Activations {
  Rows rows;  // with null data if it is not needed
  Access access;
};

// Those that are not wanted have null data.
struct Gradients {
  Rows x1, x2, v;
};

inline constexpr int kPanelThreads = 512;

SHAPEJIT_BOTH_SIDES u32 panel_bytes(u32 channels, u32 samples, u32 element_bytes) {
  return channels * samples * element_bytes + 128;
}

// out = first * second, or a copy of the first. A block takes kProductRowBytes of channels by kProductSamples.
inline constexpr int kProductRowBytes = 128;
inline constexpr int kProductSamples = 128;

struct Product {
  Activations out, first, second;
};

struct Products {
  Product list[4];
  i64 jobs;
  u32 count, channels, length;
};

// Element (row, column) of `to` is the sum of `terms` of `from`, which begin at `origin`. It is zero outside the first
// `summed_columns`, and unless its number is from `begin` up to `end`. 2^slice_bits threads share each.
struct Sum {
  Matrix to, from;
  i64 origin, term_stride;
  i64 count, columns, summed_columns, begin, end;
  u32 terms, slice_bits;
};

inline constexpr int kSumThreads = 256;

SHAPEJIT_BOTH_SIDES i64 jobs_of(const Sum& sum) {
  return ((sum.count << sum.slice_bits) + kSumThreads - 1) / kSumThreads;
}

struct Sums {
  Sum list[2];  // of the taps, and of the biases
  i64 jobs;
};

// A short filter's kernel has a warp for each channel, and a block walks a segment of a chunk.
inline constexpr int kWindowChannels = kPanelThreads / 32;
inline constexpr int kWindowMargin = 24;  // samples after the halo, which only zeros multiply
inline constexpr int kTapMargin = 32;     // zeros around a filter in shared memory
inline constexpr int kLongestSpan = 512;

struct Window {
  Activations inputs[4];  // x2, v, x1, grad_out
  Gradients gradients;
  Extent extent;
  float* sums;  // [channel][batch][chunk][segment][lag], with at least one lag
  i64 jobs;
  u32 segments, segment_length;
  Needs needs;
};

// What the neighbouring chunks hold: u before each of a rank's chunks, and w after it, as
// [chunk][batch][channel][filter length - 1].
struct Halos {
  void *before, *after;
  float* poison;  // 0, or NaN if the group has failed. Null on one rank
};

// Whether a rank sends halos to another. Chunks follow each other up the ranks, and in zigzag down again.
SHAPEJIT_BOTH_SIDES bool are_neighbours(int from, int to, u32 chunks, int ranks) {
  return from == to ? chunks == 2 && from == ranks - 1 : from + 1 == to || from == to + 1;
}

// One end of an all-to-all exchange of rows, in bytes. A peer's part of a row is one or two chunks.
struct TradeEnd {
  void* data;
  i64 peer_stride, row_stride;
  bool whole;  // the peers' second chunks follow all the first ones, in reverse
};

struct Trade {
  TradeEnd to, from;
  i64 bytes;  // for each peer
  i64 chunk_bytes;
  u32 chunks;
};

// Whole sequences with a time stride of 1. Without gates, x2 is u, grad_out is w, and the gradients are y and du.
struct Signals {
  Rows x1, x2, v, grad_out;
  Gradients gradients;
  Matrix tap_sums;   // with a row for each job
  float* bias_sums;  // one for each kBiasPoints of each sequence's transform
};

inline constexpr int kBiasPoints = 1024;
inline constexpr int kLevelThreads = 128;

// A filter's members are its sequences, numbered channel * batch + batch row. A job takes up to `part_size` of them,
// and a filter has `parts` jobs. Round n takes `per_round` jobs from n * per_round on.
struct Jobs {
  i64 round;
  u32 count, per_round, parts, part_size;
  u32 batch, length, bits;
  u32 skipped, channels;  // this rank's channels follow so many of the first filter's
  Needs needs;
};

SHAPEJIT_BOTH_SIDES u64 point_bytes(bool compact) { return compact ? 6 : 8; }

}  // namespace shapejit::abi::hyena_backward
