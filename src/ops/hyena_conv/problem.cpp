#include "ops/hyena_conv/problem.hpp"

#include <algorithm>
#include <bit>

#include "core/numbers.hpp"
#include "plan/layout.hpp"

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

bool inputs_have_packs(const LaunchArgs& args, DType dtype, std::int64_t width) {
  return std::ranges::all_of(std::array{&args.x1, &args.x2, &args.v}, [&](const Rows* rows) {
    return has_packs(rows->data, dtype, rows->time_stride,
                     rows->batch_stride | rows->channel_stride | args.extent.chunk_length, width);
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

void prepare_halo(const HyenaConv& call, std::int64_t reach, int ranks, LaunchArgs& args) {
  args.channels = args.extent.channels;
  args.halo_bytes = args.extent.batch * args.channels * reach * size_of(call.x1.dtype());
  args.gathered_taps = call.num_groups * args.filters.length;
  args.share_bytes = (args.gathered_taps + args.channels) / ranks * size_of(DType::f32);
  args.gathered = args.filters;
  args.gathered.filter_stride = args.filters.length;
  args.gathered.tap_stride = args.gathered.bias_stride = 1;
  args.gathered.bias_element = Element::f32;
}

// As many sequences as fit a round together with their filters, wherever in a group they start.
void divide_rounds(int bits, DType dtype, LaunchArgs& args) {
  const std::int64_t count = args.sequence_count;
  const std::int64_t per_filter = std::max<std::int64_t>(std::int64_t{args.extent.batch} * args.filters.group_dim, 1);
  const int round_bits = dtype == DType::f32 ? std::clamp(bits + 4, kUsualRoundBits, kMostRoundBits) : kMostRoundBits;
  const std::int64_t room = std::int64_t{1} << std::max(round_bits - bits, 1);
  const std::int64_t most = std::max(room / 2, (room - 2) * per_filter / (per_filter + 1));
  args.rounds = ceil_div(count, most);
  args.round_sequences = ceil_div(count, std::max<std::int64_t>(args.rounds, 1));
  args.round_spectra =
      args.round_sequences + std::min(args.round_sequences, ceil_div(args.round_sequences - 1, per_filter) + 1);
  args.sequences.per_round = static_cast<u32>(args.round_sequences);
  args.spectra.bits = static_cast<u32>(bits);
}

void prepare_sequences(const HyenaConv& call, int rank, int ranks, LaunchArgs& args) {
  const Extent& extent = args.extent;
  const std::int64_t length = call.x1.sizes()[2] * ranks;
  const std::int64_t share = ceil_div(extent.channels, ranks);
  const std::int64_t own = std::clamp<std::int64_t>(extent.channels - rank * share, 0, share);
  const std::int64_t pitch = ceil_div(length, 16) * 16;
  const std::int64_t bytes = size_of(call.x1.dtype());
  if (!call.sharded_filter) args.filters.first_channel = static_cast<u32>(rank * share);
  args.whole = {.data = nullptr, .batch_stride = own * pitch, .channel_stride = pitch, .time_stride = 1};
  args.sequence_count = length == 0 ? 0 : own * extent.batch;
  args.whole_bytes = args.sequence_count * pitch * bytes;
  args.sequences = {.round = 0,
                    .count = static_cast<u32>(args.sequence_count),
                    .per_round = 0,
                    .batch = extent.batch,
                    .length = static_cast<u32>(length)};
  args.traded_tiles = tile_count({extent.batch, static_cast<u32>(share), extent.chunks, extent.chunk_length});
}

}  // namespace

Problem prepare(const HyenaConv& call, const RankInfo& group, LaunchArgs& args) {
  const int ranks = group.ranks;
  const Dims& sizes = call.x1.sizes();
  const DType dtype = call.x1.dtype();
  const u32 chunks = ranks > 1 && call.zigzag ? 2 : 1;
  args.out = rows_of(call.out, 2);
  args.x1 = rows_of(call.x1, 1);
  args.x2 = rows_of(call.x2, 1);
  args.v = rows_of(call.v, 1);
  args.extent = {.batch = static_cast<u32>(sizes[0]),
                 .channels = static_cast<u32>(sizes[1]),
                 .chunks = chunks,
                 .chunk_length = static_cast<u32>(sizes[2]) / chunks};
  args.filters = filters_of(call, sizes[2] * ranks);
  args.tiles = tile_count(args.extent);

  // The method sets what crosses ranks, so it depends only on what they all share.
  const std::int64_t reach = std::max<std::int64_t>(args.filters.length, 1) - 1;
  const int most_in_f32 = sizes[2] * ranks <= 1 << (kLeastBlockBits - 1) ? kMostF32Halo : kMostDirectHalo;
  const bool windowed = reach <= (dtype == DType::f32 ? most_in_f32 : kMostHalo) && reach <= args.extent.chunk_length;
  const std::int64_t channel_steps = sizes[1] | (windowed ? 0 : ceil_div(sizes[1], ranks));
  Problem problem{
      .ranks = static_cast<std::uint8_t>(ranks),
      .dtype = dtype,
      .filter_dtype = call.h.dtype(),
      .windowed = windowed,
      .bits = windowed ? bits_for(reach, kLeastHaloBits) : bits_for(sizes[2] * ranks, kLeastBlockBits),
      .brief = ranks == 1 && sizes[2] <= kBriefSamples,
      .sharded = windowed && ranks > 1 && call.sharded_filter,
      .quads = inputs_have_packs(args, dtype, 4),
      .out_quads = has_packs(args.out.data, dtype, args.out.channel_stride,
                             args.out.batch_stride | args.out.time_stride | channel_steps, 4),
      .pairs = false,
      .tap_pairs = false,
      .contiguous = false,
      .contiguous_taps = false,
  };
  if (windowed) {
    if (problem.brief && sizes[2] > 0)
      args.brief_blocks = sizes[0] * ceil_div(sizes[1], kBriefPlaces >> brief_time_bits(args.extent.chunk_length));
    if (ranks > 1) prepare_halo(call, reach, ranks, args);
    return problem;
  }
  prepare_sequences(call, group.rank, ranks, args);
  divide_rounds(problem.bits, dtype, args);
  const Filters& filters = args.filters;
  problem.contiguous = ranks > 1 || inputs_have_packs(args, dtype, 1);
  problem.contiguous_taps = filters.tap_stride == 1;
  problem.pairs = ranks == 1 ? inputs_have_packs(args, dtype, 2) : args.sequences.length % 2 == 0;
  // Not without the samples' pairs, which would be another kernel for little gain.
  problem.tap_pairs = problem.pairs && has_packs(filters.taps, call.h.dtype(), filters.tap_stride,
                                                 filters.filter_stride | filters.length, 2);
  return problem;
}

}  // namespace shapejit::detail::hyena
