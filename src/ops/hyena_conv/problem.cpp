#include "ops/hyena_conv/problem.hpp"

#include <algorithm>
#include <bit>

#include "core/numbers.hpp"
#include "ops/hyena_conv/checks.hpp"
#include "ops/layout.hpp"

namespace shapejit::detail::hyena {
namespace {

using abi::u32;

constexpr int kLeastHaloBits = 3;
// A round's spectra in f32 should stay in the L2, at 32 MiB. Up to 128 MiB, it matters more that there are 16 of them.
// Compact spectra gain more from fewer launches than from the L2.
constexpr int kUsualRoundBits = 22;
constexpr int kMostRoundBits = 24;

std::uint8_t bits_for(std::int64_t size, int least) {
  return static_cast<std::uint8_t>(
      std::countr_zero(std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(size, 1 << least)))));
}

Rows rows_of(const Tensor& tensor, std::size_t channel_axis) {
  const Dims& strides = tensor.strides();
  return {.data = tensor.data(),
          .batch_stride = strides[0],
          .channel_stride = strides[channel_axis],
          .time_stride = strides[3 - channel_axis]};
}

// Whether every `width` elements along the axis of stride `along` are an aligned pack. `others` is all else that must
// be a multiple of that, or-ed together.
bool has_packs(const void* data, DType dtype, std::int64_t along, std::int64_t others, std::int64_t width) {
  return along == 1 && others % width == 0 && reinterpret_cast<std::intptr_t>(data) % (width * size_of(dtype)) == 0;
}

bool inputs_have_packs(const Frame& frame, DType dtype, std::int64_t width) {
  return std::ranges::all_of(std::array{&frame.x1, &frame.x2, &frame.v}, [&](const Rows* rows) {
    return has_packs(rows->data, dtype, rows->time_stride,
                     rows->batch_stride | rows->channel_stride | frame.extent.chunk_length, width);
  });
}

// Taps past the whole sequence's length reach no output, and are dropped.
Filters filters_of(const HyenaConv& call, std::int64_t length) {
  const std::int64_t taps = call.h.sizes()[1];
  const std::int64_t stride = call.h.strides()[1];
  const bool flipped = call.flip_taps && call.h.elements() > 0;
  const DType bias = call.bias ? call.bias->dtype() : DType::f32;
  return {.taps = static_cast<char*>(call.h.data()) + (flipped ? (taps - 1) * stride * size_of(call.h.dtype()) : 0),
          .filter_stride = call.h.strides()[0],
          .tap_stride = flipped ? -stride : stride,
          .bias = call.bias ? call.bias->data() : nullptr,
          .bias_stride = call.bias ? call.bias->strides()[0] : 0,
          .bias_element = element_of(bias),
          .length = static_cast<u32>(std::min(taps, length)),
          .group_dim = static_cast<u32>(std::min(call.group_dim, std::max<std::int64_t>(call.x1.sizes()[1], 1))),
          .first_channel = 0};
}

void prepare_halo(const HyenaConv& call, std::int64_t reach, int ranks, Frame& frame) {
  frame.channels = frame.extent.channels;
  frame.halo_bytes = frame.extent.batch * frame.channels * reach * size_of(call.x1.dtype());
  frame.gathered_taps = call.num_groups * frame.filters.length;
  frame.share_bytes = (frame.gathered_taps + frame.channels) / ranks * size_of(DType::f32);
  frame.gathered = frame.filters;
  frame.gathered.filter_stride = frame.filters.length;
  frame.gathered.tap_stride = frame.gathered.bias_stride = 1;
  frame.gathered.bias_element = Element::f32;
}

// As many sequences as fit a round together with their filters, wherever in a group they start.
void divide_rounds(int bits, DType dtype, Frame& frame) {
  const std::int64_t count = frame.sequence_count;
  const std::int64_t per_filter = std::max<std::int64_t>(std::int64_t{frame.extent.batch} * frame.filters.group_dim, 1);
  const int round_bits = dtype == DType::f32 ? std::clamp(bits + 4, kUsualRoundBits, kMostRoundBits) : kMostRoundBits;
  const std::int64_t room = std::int64_t{1} << std::max(round_bits - bits, 1);
  const std::int64_t most = std::max(room / 2, (room - 2) * per_filter / (per_filter + 1));
  frame.rounds = ceil_div(count, most);
  frame.round_sequences = ceil_div(count, std::max<std::int64_t>(frame.rounds, 1));
  frame.round_spectra =
      frame.round_sequences + std::min(frame.round_sequences, ceil_div(frame.round_sequences - 1, per_filter) + 1);
  frame.sequences.per_round = static_cast<u32>(frame.round_sequences);
  frame.spectra.bits = static_cast<u32>(bits);
}

void prepare_sequences(const HyenaConv& call, int rank, int ranks, Frame& frame) {
  const Extent& extent = frame.extent;
  const std::int64_t length = call.x1.sizes()[2] * ranks;
  const std::int64_t share = ceil_div(extent.channels, ranks);
  const std::int64_t own = std::clamp<std::int64_t>(extent.channels - rank * share, 0, share);
  const std::int64_t pitch = ceil_div(length, 16) * 16;
  const std::int64_t bytes = size_of(call.x1.dtype());
  if (!call.sharded_filter) frame.filters.first_channel = static_cast<u32>(rank * share);
  frame.whole = {.data = nullptr, .batch_stride = own * pitch, .channel_stride = pitch, .time_stride = 1};
  frame.sequence_count = length == 0 ? 0 : own * extent.batch;
  frame.whole_bytes = frame.sequence_count * pitch * bytes;
  frame.sequences = {.round = 0,
                     .count = static_cast<u32>(frame.sequence_count),
                     .per_round = 0,
                     .batch = extent.batch,
                     .length = static_cast<u32>(length)};
  frame.traded_tiles = tile_count({extent.batch, static_cast<u32>(share), extent.chunks, extent.chunk_length});
}

}  // namespace

Problem make_problem(const HyenaConv& call, int rank, int ranks, Frame& frame) {
  check(call, ranks);
  const Dims& sizes = call.x1.sizes();
  const DType dtype = call.x1.dtype();
  const u32 chunks = ranks > 1 && call.zigzag ? 2 : 1;
  frame.out = rows_of(call.out, 2);
  frame.x1 = rows_of(call.x1, 1);
  frame.x2 = rows_of(call.x2, 1);
  frame.v = rows_of(call.v, 1);
  frame.extent = {.batch = static_cast<u32>(sizes[0]),
                  .channels = static_cast<u32>(sizes[1]),
                  .chunks = chunks,
                  .chunk_length = static_cast<u32>(sizes[2]) / chunks};
  frame.filters = filters_of(call, sizes[2] * ranks);
  frame.tiles = tile_count(frame.extent);

  // The method sets what crosses ranks, so it depends only on what they all share.
  const std::int64_t reach = std::max<std::int64_t>(frame.filters.length, 1) - 1;
  const int most_in_f32 = sizes[2] * ranks <= 1 << (kLeastBlockBits - 1) ? kMostF32Halo : kMostDirectHalo;
  const bool windowed = reach <= (dtype == DType::f32 ? most_in_f32 : kMostHalo) && reach <= frame.extent.chunk_length;
  const std::int64_t channel_steps = sizes[1] | (windowed ? 0 : ceil_div(sizes[1], ranks));
  Problem problem{
      .ranks = static_cast<std::uint8_t>(ranks),
      .dtype = dtype,
      .filter_dtype = call.h.dtype(),
      .windowed = windowed,
      .bits = windowed ? bits_for(reach, kLeastHaloBits) : bits_for(sizes[2] * ranks, kLeastBlockBits),
      .brief = ranks == 1 && sizes[2] <= kBriefSamples,
      .sharded = windowed && ranks > 1 && call.sharded_filter,
      .quads = inputs_have_packs(frame, dtype, 4),
      .out_quads = has_packs(frame.out.data, dtype, frame.out.channel_stride,
                             frame.out.batch_stride | frame.out.time_stride | channel_steps, 4),
      .pairs = false,
      .tap_pairs = false,
      .contiguous = false,
      .contiguous_taps = false,
  };
  if (windowed) {
    if (problem.brief && sizes[2] > 0)
      frame.brief_blocks = sizes[0] * ceil_div(sizes[1], kBriefPlaces >> brief_time_bits(frame.extent.chunk_length));
    if (ranks > 1) prepare_halo(call, reach, ranks, frame);
    return problem;
  }
  prepare_sequences(call, rank, ranks, frame);
  divide_rounds(problem.bits, dtype, frame);
  const Filters& filters = frame.filters;
  problem.contiguous = ranks > 1 || inputs_have_packs(frame, dtype, 1);
  problem.contiguous_taps = filters.tap_stride == 1;
  problem.pairs = ranks == 1 ? inputs_have_packs(frame, dtype, 2) : frame.sequences.length % 2 == 0;
  // Not without the samples' pairs, which would be another kernel for little gain.
  problem.tap_pairs = problem.pairs && has_packs(filters.taps, call.h.dtype(), filters.tap_stride,
                                                 filters.filter_stride | filters.length, 2);
  return problem;
}

}  // namespace shapejit::detail::hyena
