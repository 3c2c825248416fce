#include <algorithm>

#include "core/numbers.hpp"
#include "ops/hyena_mixer/operator.hpp"
#include "plan/layout.hpp"

namespace shapejit::detail::mixer {
namespace {

using abi::u32;

// A summary takes 4 bytes for each mode, so with this many samples for each it is under 1% of z.
constexpr std::int64_t kLeastSegmentPerMode = 96;
constexpr std::int64_t kSegmentUnit = 768;  // whole tiles of every scan

// A tile's modes take about a fifth of its time to reach the next block.
constexpr std::int64_t kMostChainedBlocks = 5;

constexpr std::int64_t kLeastSharingChannels = 4;

std::int8_t type_of(const std::optional<Tensor>& tensor) {
  return static_cast<std::int8_t>(tensor ? static_cast<int>(element_of(tensor->dtype())) : kAbsent);
}

Mixer mixer_of(const HyenaMixer& call, u32 chunks) {
  const std::int64_t channels = call.out.sizes()[2], taps = call.filter.sizes()[1];
  const ElementType& mask = element_type(call.mask ? call.mask->dtype() : DType::u8);
  const State state{.recent = strided_of(call.recent), .inner = strided_of(call.inner)};
  return {.z = strided_of(call.z),
          .out = strided_of(call.out),
          .featurizer = strided_of(call.featurizer),
          .bias = strided_of(call.featurizer_bias),
          .filter = taps_of(call.filter, call.flip_taps),
          .residues = strided_of(call.residues),
          .skip = strided_of(call.skip),
          .mask = strided_of(call.mask),
          .mask_bits = mask.is_floating() ? (abi::u64{1} << (8 * mask.bytes - 1)) - 1 : ~abi::u64{0},
          .mask_bytes = static_cast<u32>(mask.bytes),
          .batch = static_cast<u32>(call.z.sizes()[0]),
          .chunks = chunks,
          .channels = static_cast<u32>(channels),
          .group_dim = static_cast<u32>(channels == 0 ? 1 : channels / call.filter.sizes()[0]),
          .length = static_cast<int>(call.z.sizes()[1] / chunks),
          .width = static_cast<int>(call.featurizer.sizes()[1]),
          .taps = static_cast<int>(taps),
          .stateful = call.recent.has_value(),
          .before = state,
          .after = state,
          .summaries = nullptr,
          .chains = nullptr,
          .poison = nullptr};
}

// All but its first axis.
bool has_dense_rows(const std::optional<Tensor>& tensor) {
  if (!tensor) return true;
  Dims sizes = tensor->sizes();
  sizes[0] = 1;
  return Tensor(nullptr, tensor->dtype(), sizes, tensor->strides(), tensor->device()).is_contiguous();
}

bool is_dense(const HyenaMixer& call) {
  using Tensors = std::initializer_list<std::optional<Tensor>>;
  return std::ranges::all_of(Tensors{call.z, call.out, call.recent, call.inner}, has_dense_rows) &&
         std::ranges::all_of(Tensors{call.featurizer, call.filter, call.residues, call.skip, call.featurizer_bias},
                             [](const auto& tensor) { return !tensor || tensor->is_contiguous(); });
}

Grid grid_of(const Mixer& mixer, std::int64_t across, std::int64_t length) {
  const std::int64_t segments = ceil_div(mixer.length, length);
  return {.split = {static_cast<u32>(across), static_cast<u32>(segments), static_cast<int>(length)},
          .blocks = rows_of(mixer) * across * segments};
}

// The segments that give at most `blocks`, as long as they are from `shortest` to `longest`.
Grid filling(const Mixer& mixer, std::int64_t across, std::int64_t blocks, std::int64_t shortest, std::int64_t longest,
             std::int64_t unit) {
  const std::int64_t most =
      std::min(blocks / std::max<std::int64_t>(rows_of(mixer) * across, 1), mixer.length / shortest);
  const std::int64_t segments = std::max({most, ceil_div(mixer.length, longest), std::int64_t{1}});
  return grid_of(mixer, across, std::max<std::int64_t>(ceil_div(mixer.length, segments * unit), 1) * unit);
}

// With many rounds of blocks, the last one's gaps matter little.
bool is_better_halved(const Mixer& mixer) {
  const std::int64_t blocks = rows_of(mixer) * ceil_div(mixer.channels, kLaneChannels),
                     rounds = ceil_div(blocks, kMultiprocessors);
  return rounds <= 3 && ceil_div(2 * blocks, kMultiprocessors) < 2 * rounds;
}

// A segment of a filter with taps reads again what the filter reaches back to. One of a scan is read twice.
void divide_work(const Problem& problem, LaunchArgs& args) {
  const Mixer& mixer = args.mixer;
  const std::int64_t by_lanes = ceil_div(mixer.channels, kWarps * kLaneChannels);
  const std::int64_t products = mixer.channels / mixer.group_dim * ceil_div(mixer.group_dim, kProductChannels);
  args.window = grid_of(mixer, by_lanes, mixer.taps <= 9 ? 64 : 192);
  args.toeplitz = filling(mixer, ceil_div(products, kWarps), 2 * kMultiprocessors, 128, 2048, kProductSteps);
  args.direct = grid_of(mixer, by_lanes, kDirectSteps);
  args.scan = filling(mixer, ceil_div(mixer.channels, scan_channels(problem)), kMultiprocessors,
                      kLeastSegmentPerMode * std::max(mixer.taps, 16), INT32_MAX, kSegmentUnit);
  args.generic_scan = grid_of(mixer, ceil_div(mixer.channels, kLaneChannels), args.scan.split.length);
  args.step = grid_of(mixer, ceil_div(mixer.channels, kStepThreads / step_lanes(problem)), 1);
  args.generic_step = grid_of(mixer, ceil_div(mixer.channels, kStepThreads / kGenericStepLanes), 1);
  args.advance = grid_of(mixer, ceil_div(mixer.channels, kWarps), std::max(mixer.length, 1));

  // Nothing follows a lone rank's last segment.
  const Split& split = args.scan.split;
  args.summed_segments = split.segments - (problem.ranks == 1 && split.segments > 0 ? 1 : 0);
  args.summing_blocks = rows_of(mixer) * split.across * args.summed_segments;
  args.generic_summing_blocks = rows_of(mixer) * args.generic_scan.split.across * args.summed_segments;
  args.chain_words =
      rows_of(mixer) * split.across * chain_words(std::min(mixer.taps, kMostModes), scan_channels(problem));
  args.summary_bytes = rows_of(mixer) * split.segments * mixer.taps * mixer.channels * size_of(DType::f32);
}

// Where several blocks or ranks read the state, the new one is put together in workspace, as are a rank's own.
void move_state_to_workspace(const Problem& problem, LaunchArgs& args) {
  Mixer& mixer = args.mixer;
  const auto lay_out = [&](Strided State::* part, Carried what, std::int64_t columns) -> StateSizes {
    const std::int64_t depth = depth_of(mixer, what), each = mixer.batch * columns * size_of(DType::f32);
    mixer.after.*part = {.data = nullptr, .stride = {depth * columns, 1, columns}, .element = abi::Element::f32};
    if (problem.ranks > 1) mixer.before.*part = mixer.after.*part;
    args.state_elements += mixer.batch * columns * depth;
    return {.before_bytes = mixer.chunks * each * depth,
            .after_bytes = each * depth,
            .sent_bytes = each * sent_depth(mixer, what)};
  };
  args.recent = lay_out(&State::recent, Carried::rows, 3 * std::int64_t{mixer.channels});
  args.inner = lay_out(&State::inner, problem.modal ? Carried::modes : Carried::values, mixer.channels);
}

}  // namespace

Strided strided_of(const std::optional<Tensor>& tensor) {
  if (!tensor || tensor->elements() == 0) return {};
  Strided array{.data = tensor->data(), .stride = {}, .element = {}};
  std::ranges::copy(tensor->strides(), array.stride);
  if (element_type(tensor->dtype()).is_floating()) array.element = element_of(tensor->dtype());
  return array;
}

Strided taps_of(const std::optional<Tensor>& filter, bool flipped) {
  Strided taps = strided_of(filter);
  if (!flipped || taps.data == nullptr) return taps;
  taps.data = static_cast<char*>(taps.data) + (filter->sizes()[1] - 1) * taps.stride[1] * size_of(filter->dtype());
  taps.stride[1] = -taps.stride[1];
  return taps;
}

bool has_runs(const Strided& array, std::int64_t columns, DType dtype, std::int64_t bytes) {
  const std::int64_t offsets = (array.stride[0] | array.stride[1] | columns) * size_of(dtype);
  return array.stride[2] == 1 && (reinterpret_cast<std::intptr_t>(array.data) | offsets) % bytes == 0;
}

int step_lanes(const Problem& problem) { return problem.taps <= 9 ? 2 : problem.taps <= 32 ? 4 : 16; }

Problem prepare(const HyenaMixer& call, const RankInfo& ranks, LaunchArgs& args) {
  const Mixer& mixer = args.mixer = mixer_of(call, ranks.ranks > 1 && call.zigzag ? 2 : 1);
  args.state = mixer.before;
  const DType dtype = call.z.dtype();
  const bool alone = ranks.ranks == 1, modal = call.residues.has_value(), one_token = alone && mixer.length == 1;
  const bool shared = !modal && !one_token && dtype != DType::f32 && mixer.group_dim >= kLeastSharingChannels;
  const bool dense = one_token && mixer.taps <= kMostProductTaps && is_dense(call);
  constexpr auto kF32 = static_cast<std::int8_t>(abi::Element::f32);
  Problem problem{
      .out_stride =
          static_cast<std::int32_t>(mixer.out.stride[1] == mixer.channels ? mixer.out.stride[1] : abi::kDynamic),
      .dense_channels = static_cast<std::int32_t>(dense ? mixer.channels : 0),
      .dense_group_dim = static_cast<std::int32_t>(dense ? mixer.group_dim : 0),
      .taps = static_cast<std::uint8_t>(std::min(mixer.taps, kMostProductTaps + 1)),
      .ranks = static_cast<std::uint8_t>(ranks.ranks),
      .chunks = static_cast<std::uint8_t>(mixer.chunks),
      .width = static_cast<std::uint8_t>(mixer.width),
      .dtype = dtype,
      .featurizer = type_of(call.featurizer),
      .bias = type_of(call.featurizer_bias),
      .filter = type_of(call.filter),
      .skip = type_of(call.skip),
      .recent = alone ? type_of(call.recent) : kF32,
      .inner = alone ? type_of(call.inner) : kF32,
      .modal = modal,
      .masked = call.mask.has_value(),
      .stateful = mixer.stateful,
      .aligned = !one_token && has_runs(mixer.z, call.z.sizes()[2], dtype, 16),
      .shared = shared,
      .paired = shared && mixer.group_dim % kProductChannels == 0 && has_runs(mixer.out, mixer.channels, dtype, 4),
      .one_token = one_token,
      .flipped = dense && call.flip_taps,
      .segmented = false,
      .few_segments = false,
      .crowded = false,
      .halved = modal && !one_token && is_better_halved(mixer)};
  divide_work(problem, args);
  problem.segmented = modal && (!alone || args.scan.split.segments > 1);
  problem.few_segments = problem.segmented && alone && args.scan.split.segments <= kMostChainedBlocks;
  problem.crowded = modal && !one_token && args.scan.blocks > kMultiprocessors;
  if (!alone || (problem.segmented && problem.stateful)) move_state_to_workspace(problem, args);
  return problem;
}

}  // namespace shapejit::detail::mixer
