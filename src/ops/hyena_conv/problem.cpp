#include "ops/hyena_conv/problem.hpp"

#include <algorithm>

#include "core/numbers.hpp"
#include "ops/hyena_conv/layouts.hpp"
#include "plan/layout.hpp"

namespace shapejit::detail::hyena {
namespace {

using abi::u32;

constexpr int kLeastHaloBits = 3;
// A round's spectra should stay in the L2, at 32 MiB. Where sequences share a filter's, it matters more that there are
// 16 of them, up to 128 MiB.
constexpr int kUsualRoundBits = 22;
constexpr int kMostRoundBits = 24;
constexpr std::int64_t kMostF32Head = 320;     // that is faster tap by tap than by a transform
constexpr std::int64_t kSmallHead = 128;       // which costs little beside even the smallest transform
constexpr std::int64_t kFewSamples = 1 << 19;  // in a call whose time is mostly latency
constexpr std::int64_t kManySequences = 2048;  // enough to hide that of a long filter in segments

Access along_time(bool packs, std::int64_t time_stride) {
  return packs ? kTimePacks : time_stride == 1 ? kForwards : time_stride == -1 ? kBackwards : kByStrides;
}

// `channels` is the numbers of channels that tiles divide, or-ed together.
Access to_tiles(const Rows& rows, const Extent& extent, DType dtype, std::int64_t channels) {
  if (rows.time_stride == 1) return along_time(has_time_packs(rows, dtype, extent.chunk_length, 4), 1);
  return has_channel_packs(rows, dtype, channels, 4) ? kChannelPacks : kByStrides;
}

// Taps past the whole sequence's length reach no output, and are dropped.
Filters filters_of(const HyenaConv& call, std::int64_t length) {
  const std::int64_t taps = call.h.sizes()[1];
  const Lags lags = lags_of(call.h, call.flip_taps);
  const DType bias = call.bias ? call.bias->dtype() : DType::f32;
  return {.taps = lags.first,
          .filter_stride = call.h.strides()[0],
          .tap_stride = lags.stride,
          .bias = call.bias ? call.bias->data() : nullptr,
          .bias_stride = call.bias ? call.bias->strides()[0] : 0,
          .bias_element = element_of(bias),
          .length = static_cast<u32>(std::min(taps, length)),
          .group_dim = static_cast<u32>(std::min(call.group_dim, std::max<std::int64_t>(call.x1.sizes()[1], 1))),
          .first_channel = 0};
}

void prepare_halo(const HyenaConv& call, std::int64_t reach, int ranks, LaunchArgs& args) {
  args.channels = args.extent.channels;
  args.history.chunk_pitch = static_cast<u32>(ceil_div(args.extent.batch * args.channels * reach, 4) * 4);
  args.halo_bytes = args.history.chunk_pitch * size_of(wide_type(call.x1.dtype()));
  args.gathered_taps = call.num_groups * args.filters.length;
  args.share_bytes = (args.gathered_taps + args.channels) / ranks * size_of(DType::f32);
  args.gathered = args.filters;
  args.gathered.filter_stride = args.filters.length;
  args.gathered.tap_stride = args.gathered.bias_stride = 1;
  args.gathered.bias_element = Element::f32;
}

std::int64_t sequences_per_filter(const LaunchArgs& args) {
  return std::max<std::int64_t>(std::int64_t{args.extent.batch} * args.filters.group_dim, 1);
}

// Of so many neighbouring sequences, wherever in a group they start.
std::int64_t most_filters(std::int64_t sequences, const LaunchArgs& args) {
  return std::min(sequences, ceil_div(sequences - 1, sequences_per_filter(args)) + 1);
}

Sequences in_rounds_of(std::int64_t per_round, std::int64_t length, const LaunchArgs& args) {
  return {.round = 0,
          .count = static_cast<u32>(args.sequence_count),
          .per_round = static_cast<u32>(per_round),
          .batch = args.extent.batch,
          .length = static_cast<u32>(length),
          .first_result = 0};
}

// A round has as many sequences as fit together with their filters.
Pass pass_of(int bits, std::int64_t length, const LaunchArgs& args) {
  const std::int64_t per_filter = sequences_per_filter(args);
  const int round_bits = std::clamp(bits + (per_filter == 1 ? 1 : 4), kUsualRoundBits, kMostRoundBits);
  const std::int64_t room = std::int64_t{1} << std::max(round_bits - bits, 1);
  const std::int64_t rounds =
      ceil_div(args.sequence_count, std::max(room / 2, (room - 2) * per_filter / (per_filter + 1)));
  const std::int64_t each = ceil_div(args.sequence_count, std::max<std::int64_t>(rounds, 1));
  return {.sequences = in_rounds_of(each, length, args),
          .spectra = {.data = nullptr, .bits = static_cast<u32>(bits)},
          .rounds = rounds,
          .round_sequences = each,
          .round_spectra = each + most_filters(each, args)};
}

// Of the largest share of the channels, so that every rank has the same problem.
std::int64_t most_sequences(const Problem& problem, const Extent& extent) {
  return extent.batch * ceil_div(extent.channels, problem.ranks);
}

// From measurements. With few sequences, segments take a time that grows with their length alone, and transforms one
// that grows with their number alone.
std::int64_t longest_head_in_segments(const Problem& problem, const Extent& extent) {
  const std::int64_t sequences = most_sequences(problem, extent);
  const bool is_f32 = whole_type(problem) == DType::f32;
  if (problem.bits <= kLeastBlockBits) return kSmallHead;
  if (sequences >= kManySequences) return is_f32 ? kMostF32Head : kMostSegment;
  return kSmallHead + (is_f32 || sequences < kManySequences / 2 ? 0 : sequences / 8);
}

// Modulo X^n - i, what the convolution has from 2 n on is subtracted from its first results.
void prepare_wrapping(std::int64_t length, Problem& problem, LaunchArgs& args) {
  const int bits = problem.bits - 1;
  const std::int64_t size = std::int64_t{1} << bits;
  const std::int64_t head = ceil_div(std::max<std::int64_t>(length + args.filters.length - 1 - 2 * size, 0), 2) * 2;
  const int least_bits = whole_type(problem) == DType::f32 ? kHalfWarpBits : kLeastBlockBits;
  const bool in_segments = head <= longest_head_in_segments(problem, args.extent);
  problem.wraps = length <= size + size / kWrappedPart && bits >= least_bits + (head > 0 && !in_segments ? 1 : 0);
  if (!problem.wraps) return;
  args.wrapped = pass_of(bits, length, args);
  args.wrapped.sequences.first_result = static_cast<u32>(head);
  if (head == 0) return;
  if (in_segments) {
    problem.head_segments = prepare_segments(head, problem, args, args.head_segments);
    return;
  }
  problem.head_bits = bits_for(head, least_bits);
  args.head = pass_of(problem.head_bits, head, args);
}

void prepare_library(std::int64_t length, Problem& problem, LaunchArgs& args) {
  const std::int64_t reached = std::max<std::int64_t>(length + std::max(args.filters.length, 1U) - 1, 16);
  problem.padded_bits = bits_for(reached, 0);
  problem.padded_eighths = static_cast<std::uint8_t>(ceil_div(reached, std::int64_t{1} << (problem.padded_bits - 3)));
  const std::int64_t signals = std::min(std::int64_t{1} << bits_for(args.sequence_count, 0), most_padded_rows(problem));
  const std::int64_t filters = std::int64_t{1} << bits_for(most_filters(signals, args), 0);
  args.library = {.sequences = in_rounds_of(signals, length, args),
                  .padded = {.signals = nullptr,
                             .filters = nullptr,
                             .size = static_cast<u32>(padded_size(problem)),
                             .signal_rows = static_cast<u32>(signals),
                             .filter_rows = static_cast<u32>(filters)},
                  .workspace = nullptr,
                  .rounds = ceil_div(args.sequence_count, signals),
                  .signal_rows = signals,
                  .filter_rows = filters,
                  .rows = signals + filters};
}

// In workspace, where each is padded to whole packs.
Rows padded_rows(std::int64_t channels, std::int64_t length) {
  const std::int64_t pitch = ceil_div(length, 16) * 16;
  return {.data = nullptr, .batch_stride = channels * pitch, .channel_stride = pitch, .time_stride = 1};
}

void prepare_sequences(const HyenaConv& call, int rank, Problem& problem, LaunchArgs& args) {
  const Extent& extent = args.extent;
  const std::int64_t length = call.x1.sizes()[2] * problem.ranks;
  const std::int64_t share = ceil_div(extent.channels, problem.ranks);
  const std::int64_t own = std::clamp<std::int64_t>(extent.channels - rank * share, 0, share);
  if (!call.sharded_filter) args.filters.first_channel = static_cast<u32>(rank * share);
  args.whole = padded_rows(own, length);
  args.whole_extent = {extent.batch, static_cast<u32>(own), 1, static_cast<u32>(length)};
  args.whole_bytes = extent.batch * args.whole.batch_stride * size_of(whole_type(problem));
  args.x1_copy = args.x2_copy = args.v_copy = padded_rows(extent.channels, call.x1.sizes()[2]);
  args.copy_bytes = extent.batch * args.x1_copy.batch_stride * size_of(problem.dtype);
  args.sequence_count = length == 0 ? 0 : own * extent.batch;
  const Traded traded = traded_of(extent, problem.ranks);
  args.traded_tiles = ceil_div(static_cast<std::int64_t>(traded.quads), Traded::kTileQuads) * tiles_across(traded);
  args.plain = pass_of(problem.bits, length, args);
  prepare_wrapping(length, problem, args);
  prepare_library(length, problem, args);
}

void choose_sequence_access(Problem& problem, const LaunchArgs& args) {
  const auto all_have = [&](std::int64_t width) {
    return std::ranges::all_of(std::array{&args.x1, &args.x2, &args.v}, [&](const Rows* rows) {
      return has_time_packs(*rows, problem.dtype, args.extent.chunk_length, width);
    });
  };
  problem.quads = problem.ranks > 1 && (problem.apart ? args.extent.chunk_length % 4 == 0 : all_have(4));
  const bool pairs = problem.ranks > 1 ? args.plain.sequences.length % 2 == 0 : problem.apart || all_have(2);
  problem.samples = pairs ? kTimePacks : kForwards;
  const Filters& filters = args.filters;
  problem.taps = along_time(has_packs(filters.taps, size_of(problem.filter_dtype), filters.tap_stride,
                                      filters.filter_stride | filters.length, 2),
                            filters.tap_stride);
}

bool has_shifted_rows(const Problem& problem) {
  return !problem.apart && std::min({problem.x1, problem.x2, problem.v}) != kTimePacks;
}

// These three follow measurements. Tiles and transforms gain from their fixed sizes where those are well filled.
bool segments_beat_brief(const Extent& extent) {
  return extent.chunk_length > 4 && std::int64_t{extent.chunk_length} * extent.batch * extent.channels >= kFewSamples;
}

bool segments_beat_tiles(const Problem& problem, const LaunchArgs& args) {
  const std::int64_t length = std::max(args.extent.chunk_length, 1U), taps = args.filters.length;
  const std::int64_t percent_filled = 100 * length / (ceil_div(length, kTileSamples) * kTileSamples);
  if (problem.dtype == DType::f32) return taps > 65 || percent_filled < (taps > 17 ? 70 : 50);
  const bool heavy = taps > 129 || taps == length;
  if (!has_shifted_rows(problem)) return percent_filled < (heavy || (taps > 65 && problem.segments.eights) ? 65 : 50);
  if (taps > 9 && taps <= 17) return true;  // it loses little at any length, and saves a kernel
  if (taps <= 9 || heavy || problem.segments.eights) return length < 1152;
  return percent_filled < (taps > 65 ? 70 : 65);
}

bool segments_beat_transforms(const Problem& problem, const LaunchArgs& args) {
  const std::int64_t length = args.whole_extent.chunk_length, taps = args.filters.length;
  const std::int64_t sequences = most_sequences(problem, args.extent);
  if (whole_type(problem) != DType::f32) return sequences >= kManySequences || length <= kSmallHead + sequences / 4;
  const std::int64_t operations = 100 * length + taps * (length - taps / 2);
  return sequences >= kManySequences && operations <= (length <= 1 << kHalfWarpBits ? 110'000 : 140'000);
}

}  // namespace

Problem prepare(const HyenaConv& call, const RankInfo& group, LaunchArgs& args) {
  const int ranks = group.ranks;
  const Dims& sizes = call.x1.sizes();
  const DType dtype = call.x1.dtype();
  args.out = rows_of(call.out, true);
  args.x1 = rows_of(call.x1);
  args.x2 = rows_of(call.x2);
  args.v = rows_of(call.v);
  args.extent = extent_of(call.x1, ranks, call.zigzag);
  args.filters = filters_of(call, sizes[2] * ranks);
  args.tiles = tile_count(args.extent);

  // The method sets what crosses ranks, so it depends only on what they all share.
  const std::int64_t reach = std::max<std::int64_t>(args.filters.length, 1) - 1;
  const int most_in_f32 = sizes[2] * ranks <= 1 << (kLeastBlockBits - 1) ? kMostF32Halo : kMostDirectHalo;
  const bool windowed = reach <= (dtype == DType::f32 ? most_in_f32 : kMostHalo) && reach <= args.extent.chunk_length;
  const std::int64_t channel_steps = sizes[1] | (windowed ? 0 : ceil_div(sizes[1], ranks));
  Problem problem{};
  problem.ranks = static_cast<std::uint8_t>(ranks);
  problem.dtype = dtype;
  problem.filter_dtype = call.h.dtype();
  problem.windowed = windowed;
  problem.bits = windowed ? bits_for(reach, kLeastHaloBits) : bits_for(sizes[2] * ranks, kLeastBlockBits);
  problem.brief = ranks == 1 && sizes[2] <= kBriefSamples;
  problem.sharded = windowed && ranks > 1 && call.sharded_filter;
  problem.apart = args.x1.time_stride != 1 || args.x2.time_stride != 1 || args.v.time_stride != 1;
  problem.x1 = to_tiles(args.x1, args.extent, dtype, sizes[1]);
  problem.x2 = to_tiles(args.x2, args.extent, dtype, sizes[1]);
  problem.v = to_tiles(args.v, args.extent, dtype, sizes[1]);
  problem.out = to_tiles(args.out, args.extent, dtype, channel_steps);
  if (windowed) {
    if (problem.brief && sizes[2] > 0)
      args.brief_blocks = sizes[0] * ceil_div(sizes[1], kBriefPlaces >> brief_time_bits(args.extent.chunk_length));
    // Shifting outweighs two more Toeplitz blocks, so one kernel serves both sizes of halo.
    if (ranks == 1 && problem.bits == 5 && dtype != DType::f32 && has_shifted_rows(problem)) problem.bits = 6;
    if (ranks > 1) prepare_halo(call, reach, ranks, args);
  } else {
    prepare_sequences(call, group.rank, problem, args);
    choose_sequence_access(problem, args);
  }
  if (const std::int64_t length = (windowed ? args.extent : args.whole_extent).chunk_length;
      windowed || length <= kMostSegment) {
    problem.segments = prepare_segments(length, problem, args, args.segments);
    problem.segments_win = !windowed       ? segments_beat_transforms(problem, args)
                           : problem.brief ? segments_beat_brief(args.extent)
                                           : segments_beat_tiles(problem, args);
  }
  return problem;
}

}  // namespace shapejit::detail::hyena
