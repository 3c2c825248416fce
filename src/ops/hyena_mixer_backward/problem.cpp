#include <algorithm>

#include "core/numbers.hpp"
#include "ops/hyena_mixer_backward/operator.hpp"

namespace shapejit::detail::mixer_backward {
namespace {

using abi::u32;
using mixer::rows_of;

constexpr std::int64_t kFloat = sizeof(float), kCarry = 2 * kFloat;

// Within a segment, terms are added one by one, and a pole's powers are those of its nearest f32.
constexpr std::int64_t kLongestSegment = 2048, kLongestExactScan = 192;

// What starting and ending a segment costs, in samples.
constexpr std::int64_t kSegmentCost = 48;

// With more terms than this for each lane, a block's warps share one sum.
constexpr std::int64_t kMostTermsInTurn = 32;

// The segments whose rounds of blocks end soonest, if each first looks at `lead` later samples.
Split split_of(const Mixer& mixer, std::int64_t warps, std::int64_t lead, std::int64_t longest) {
  constexpr std::int64_t kAtOnce = kResidentBlocks * mixer::kMultiprocessors;
  const std::int64_t across = ceil_div(warps, kWarps);
  std::int64_t best = longest, soonest = INT64_MAX;
  for (std::int64_t length = longest; length >= kSegmentCost; length -= kStageSteps) {
    const std::int64_t rounds = ceil_div(rows_of(mixer) * across * ceil_div(mixer.length, length), kAtOnce);
    const std::int64_t time = rounds * (std::min<std::int64_t>(length, mixer.length) + lead / 2 + kSegmentCost);
    if (time >= soonest) continue;
    best = length;
    soonest = time;
  }
  return {static_cast<u32>(across), static_cast<u32>(ceil_div(mixer.length, best)), static_cast<int>(best)};
}

struct Terms {
  std::int64_t jobs, groups, width, items, all_items = items;
};

void set_sum(Work& work, int parameter, const Terms& terms) {
  Sum& sum = work.backward.sums[parameter];
  if (sum.out.data == nullptr) return;
  sum.jobs = static_cast<u32>(terms.jobs);
  sum.groups = static_cast<u32>(terms.groups);
  sum.width = static_cast<u32>(terms.width);
  sum.items = static_cast<u32>(terms.items);
  sum.all_items = static_cast<u32>(terms.all_items);
  sum.slices = terms.jobs * ceil_div(terms.width, 32) > kMostTermsInTurn ? kSumWarps : 1;
  const std::int64_t warps = terms.all_items * ceil_div(terms.groups, groups_per_warp(sum.width)) * sum.slices;
  sum.blocks = static_cast<u32>(ceil_div(warps, kSumWarps));
  work.sum_blocks += ceil_div(warps, kSumWarps);
  work.term_bytes[parameter] = terms.jobs * terms.items * terms.groups * terms.width * kFloat;
}

// All but the terms of the filter.
Work work_of(const Mixer& mixer, const Backward& backward, const Split& split) {
  const std::int64_t jobs = rows_of(mixer) * split.segments, columns = 3 * std::int64_t{mixer.channels};
  Work work{.backward = backward,
            .blocks = jobs * split.across,
            .seam_blocks = mixer.width > 1 ? jobs * ceil_div(columns, kFlatThreads) : 0,
            .sum_blocks = 0,
            .head_bytes = (jobs + rows_of(mixer)) * (mixer.width - 1) * columns * kFloat,
            .term_bytes = {}};
  work.backward.split = split;
  set_sum(work, kOfFeaturizer, {.jobs = jobs, .groups = columns, .width = 1, .items = mixer.width});
  set_sum(work, kOfBias, {.jobs = jobs, .groups = columns, .width = 1, .items = 1});
  set_sum(work, kOfSkip, {.jobs = jobs, .groups = mixer.channels, .width = 1, .items = 1});
  return work;
}

Correlation correlation_of(const Mixer& mixer, std::int64_t results, std::int64_t factors, std::int64_t length) {
  const std::int64_t across = ceil_div(mixer.channels, kWarps * kLaneChannels), tiles = ceil_div(results, kTileResults);
  const std::int64_t segments = ceil_div(factors, length);
  return {.tiles = {static_cast<u32>(across), static_cast<u32>(tiles), static_cast<u32>(segments),
                    static_cast<int>(length)},
          .blocks = rows_of(mixer) * across * tiles * segments};
}

void divide_work(const HyenaMixerBackward& call, const Backward& backward, std::int64_t ranks, LaunchArgs& args) {
  const Mixer& mixer = args.forward.mixer;
  const std::int64_t rows = rows_of(mixer), filters = call.filter.sizes()[0], taps = mixer.taps;
  // A filter that serves no channel has no terms.
  const auto of_filter = [&](std::int64_t segments, std::int64_t width, std::int64_t lags) -> Terms {
    return {mixer.channels == 0 ? 0 : rows * segments, filters, width, lags, taps};
  };

  const bool modal = call.residues.has_value();
  const std::int64_t lead = modal ? 0 : std::min<std::int64_t>(taps - 1, mixer::kMostProductTaps);
  const Split by_lanes = split_of(mixer, ceil_div(mixer.channels, kLaneChannels), lead,
                                  modal && call.z.dtype() == DType::f32 ? kLongestExactScan : kLongestSegment);
  args.direct = args.lanes = work_of(mixer, backward, by_lanes);
  for (const int parameter : {kOfFilter, kOfResidues})
    set_sum(args.lanes, parameter, of_filter(by_lanes.segments, mixer.group_dim, taps));

  const std::int64_t per_filter = ceil_div(mixer.group_dim, kProductChannels);
  args.products = work_of(mixer, backward, split_of(mixer, filters * per_filter, lead, kLongestSegment));
  set_sum(args.products, kOfFilter, of_filter(args.products.backward.split.segments, per_filter, taps));

  // Segments of u that are longer than the filter leave few terms.
  const std::int64_t lags = std::min(taps, call.z.sizes()[1] * ranks);
  args.of_u = correlation_of(mixer, mixer.length, taps, taps);
  args.of_taps = correlation_of(mixer, lags, mixer.length, std::clamp<std::int64_t>(4 * lags, 512, 1 << 29));
  set_sum(args.direct, kOfFilter, of_filter(args.of_taps.tiles.segments, mixer.group_dim, lags));

  // Nothing precedes a lone rank's earliest segment.
  args.summed_segments = by_lanes.segments - (ranks == 1 && by_lanes.segments > 0 ? 1 : 0);
  args.summing_blocks = rows * by_lanes.across * args.summed_segments;
  if (!modal) return;
  args.carried_cells = by_lanes.segments > 1 ? rows * taps * mixer.channels : 0;
  args.carry_bytes = rows * (by_lanes.segments + 1) * taps * mixer.channels * kCarry;
}

Backward backward_of(const HyenaMixerBackward& call, const Mixer& mixer, const RankInfo& ranks) {
  Backward backward{};
  backward.grad_out = mixer::strided_of(call.grad_out);
  backward.grad_z = mixer::strided_of(call.grad_z);
  backward.sums[kOfFeaturizer].out = mixer::strided_of(call.grad_featurizer);
  backward.sums[kOfBias].out = mixer::strided_of(call.grad_featurizer_bias);
  backward.sums[kOfFilter].out = mixer::taps_of(call.grad_filter, call.flip_taps);
  backward.sums[kOfResidues].out = mixer::strided_of(call.grad_residues);
  backward.sums[kOfSkip].out = mixer::strided_of(call.grad_skip);
  const auto chunks = static_cast<int>(mixer.chunks);
  for (int chunk = 0; chunk < chunks; ++chunk) {
    const std::int64_t later = chunks * ranks.ranks - 1 - place_of(ranks.rank, chunk, ranks.ranks);
    backward.following[chunk] = static_cast<int>(std::min<std::int64_t>(later * mixer.length, 1 << 29));
  }
  return backward;
}

std::uint8_t wanted_in(const HyenaMixerBackward& call) {
  const auto bit = [](const std::optional<Tensor>& gradient, int index) { return gradient ? 1 << index : 0; };
  return static_cast<std::uint8_t>(bit(call.grad_z, kOfZ) | bit(call.grad_featurizer, kOfFeaturizer) |
                                   bit(call.grad_featurizer_bias, kOfBias) | bit(call.grad_filter, kOfFilter) |
                                   bit(call.grad_residues, kOfResidues) | bit(call.grad_skip, kOfSkip));
}

}  // namespace

HyenaMixer forward_of(const HyenaMixerBackward& call, const Tensor& out) {
  return {.z = call.z,
          .featurizer = call.featurizer,
          .filter = call.filter,
          .residues = call.residues,
          .skip = call.skip,
          .featurizer_bias = call.featurizer_bias,
          .mask = call.mask,
          .out = out,
          .group = call.group,
          .zigzag = call.zigzag,
          .flip_taps = call.flip_taps};
}

Problem prepare(const HyenaMixerBackward& call, const RankInfo& ranks, LaunchArgs& args) {
  // The filter's sums go to scratch, whose rows are whole chunks.
  const Dims& sizes = call.grad_out.sizes();
  const std::int64_t padded = ceil_div(sizes[2], 4) * 4;
  const Tensor sums(nullptr, DType::f32, sizes, {sizes[1] * padded, padded, 1}, call.z.device());
  const mixer::Problem forward = mixer::prepare(forward_of(call, sums), ranks, args.forward);
  const Mixer& mixer = args.forward.mixer;
  const Backward backward = backward_of(call, mixer, ranks);
  divide_work(call, backward, ranks.ranks, args);

  const std::int64_t lines = sizes[0] * sizes[2];
  args.sums_bytes = sizes[0] * sizes[1] * padded * kFloat;
  args.signal_bytes = lines * sizes[1] * kFloat;
  args.later_bytes = mixer.chunks * lines * (mixer.taps - 1) * kFloat;
  args.sent_head_bytes = 3 * lines * sent_depth(mixer, Carried::rows) * kFloat;
  args.sent_inner_bytes = lines * (forward.modal ? mixer.taps * kCarry : sent_depth(mixer, Carried::values) * kFloat);
  return {.forward = forward,
          .wanted = wanted_in(call),
          .aligned_grad_out = mixer::has_runs(backward.grad_out, sizes[2], forward.dtype, 16),
          .aligned_grad_z = mixer::has_runs(backward.grad_z, 3 * sizes[2], forward.dtype, 16)};
}

}  // namespace shapejit::detail::mixer_backward
