// How short sequences, or the heads of long ones, are cut into the jobs of segments.cu.
#include <algorithm>

#include "core/numbers.hpp"
#include "ops/hyena_conv/layouts.hpp"
#include "ops/hyena_conv/plans.hpp"

namespace shapejit::detail::hyena {
namespace {

constexpr std::int64_t kEnoughJobs = 512;
constexpr std::int64_t kSectorBytes = 32, kWidestJobBytes = 512;

abi::u32 narrowed(std::int64_t size) { return static_cast<abi::u32>(size); }

std::int64_t rounded_up(std::int64_t size, std::int64_t unit) { return ceil_div(size, unit) * unit; }

// See Segments. No job has more than 2^10 channels or samples.
bool is_plain(const Rows& rows, bool across, const Extent& extent) {
  const std::int64_t step = across ? rows.channel_stride : rows.time_stride;
  const std::int64_t other = across ? rows.time_stride : rows.channel_stride;
  return step == 1 && other > 0 && other < 1 << 21 && (extent.batch == 1 || rows.batch_stride >= kPieceMargin);
}

class Cutter {
 public:
  Cutter(std::int64_t length, const Problem& problem, const LaunchArgs& args)
      : problem_(problem), args_(args), length_(length), taps_(std::min<std::int64_t>(args.filters.length, length)) {
    const bool shared = args.filters.group_dim % 8 == 0 && toeplitz_blocks(narrowed(taps_)) <= kHeldBlocks;
    // From measurements.
    tensor_cores_ =
        problem.dtype != DType::f32 && (shared ? taps_ > 17 && length > kBriefSamples : taps_ > 48 && length > 168);
    eights_ = tensor_cores_ && shared;
    const std::int64_t unit = tensor_cores_ ? 16 : kRun;
    const std::int64_t longest = tensor_cores_ || taps_ > 256 ? kMostSegment : 512;
    segment_ = rounded_up(
        ceil_div(std::max<std::int64_t>(length, 1), std::max<std::int64_t>(ceil_div(length, longest), 1)), unit);
    halo_ = length > segment_ ? rounded_up(reach(), unit) : 0;

    // Four blocks should fit a multiprocessor, with the tensor cores' one or two terms of the taps.
    channels_ = kSectorBytes / size_of(problem.dtype);
    kib_ = !tensor_cores_ ? 55 : problem.filter_dtype == problem.dtype ? 45 : 35;
    while (bytes(channels_) > kib_ << 10) kib_ += 8;
    while (channels_ < std::min<std::int64_t>(args.extent.channels, kWidestJobBytes / size_of(problem.dtype)) &&
           bytes(2 * channels_) <= kib_ << 10 && jobs(2 * channels_) >= kEnoughJobs)
      channels_ *= 2;
  }

  [[nodiscard]] SegmentsKind kind() const {
    return {.kib = static_cast<std::uint8_t>(kib_),
            .tensor_cores = tensor_cores_,
            .eights = eights_,
            .x1_across = has_channels_first(args_.x1),
            .x2_across = has_channels_first(args_.x2),
            .out_across = args_.out.time_stride != 1 || args_.out.channel_stride == 1};
  }

  [[nodiscard]] SegmentsPass pass() const {
    const Extent& extent = args_.extent;
    const Filters& filters = args_.filters;
    const SegmentsKind own = kind();
    const std::int64_t all_filters = extent.channels / filters.group_dim, width = kPieceBytes / size_of(problem_.dtype);
    const bool plain_taps = filters.tap_stride == 1 && filters.filter_stride >= 0;
    const bool plain_inputs = is_plain(args_.x1, own.x1_across, extent) && is_plain(args_.x2, own.x2_across, extent) &&
                              is_plain(args_.v, own.x2_across, extent);
    const bool aligned = own.out_across ? has_channel_packs(args_.out, problem_.dtype, extent.channels, width)
                                        : has_time_packs(args_.out, problem_.dtype, length_, width);
    return {
        .cut = {.plain_taps = plain_taps ? (all_filters - 1) * filters.filter_stride + filters.length : 0,
                .plain_inputs = plain_inputs ? 1U : 0U,
                .plain_out = aligned && is_plain(args_.out, own.out_across, extent) ? 1U : 0U,
                .length = narrowed(length_),
                .taps = narrowed(taps_),
                .channel_bits = bits_for(channels_, 0),
                .across = narrowed(ceil_div(extent.channels, channels_)),
                .segment_length = narrowed(segment_),
                .segments = narrowed(ceil_div(length_, segment_)),
                .halo = narrowed(halo_),
                .lines_at_once = narrowed(lines_at_once()),
                .job_filters = narrowed(most_filters(channels_)),
                .all_filters = narrowed(all_filters),
                .signal_pitch = narrowed(signal_pitch()),
                .gate_pitch = narrowed(gate_pitch()),
                .tap_pitch = narrowed(padded_taps() + 4),
                .row_pieces = small_divisor(narrowed((halo_ + segment_) / width)),
                .tap_pieces = small_divisor(narrowed(padded_taps() * size_of(problem_.filter_dtype) / kPieceBytes))},
        .jobs = jobs(channels_)};
  }

 private:
  [[nodiscard]] std::int64_t reach() const { return std::max<std::int64_t>(taps_, 1) - 1; }
  [[nodiscard]] std::int64_t padded_taps() const { return rounded_up(reach(), kRun) + kRun; }

  // The surplus spreads neighbouring rows over the banks.
  [[nodiscard]] std::int64_t gate_pitch() const { return segment_ + 2; }
  [[nodiscard]] std::int64_t signal_pitch() const {
    return tensor_cores_ ? (halo_ + segment_ + 16) | 16 : halo_ + segment_ + 4;
  }

  // The warps of an eight get equal shares of its lines.
  [[nodiscard]] std::int64_t lines_at_once() const {
    if (!eights_) return 0;
    const std::int64_t each = ceil_div(segment_ / 16, ceil_div(8 * kSegmentThreads / 32, channels_));
    return ceil_div(each, ceil_div(each, kSegmentTiles));
  }

  [[nodiscard]] std::int64_t most_filters(std::int64_t channels) const {
    return std::min(channels, ceil_div(channels - 1, args_.filters.group_dim) + 1);
  }

  [[nodiscard]] std::int64_t bytes(std::int64_t channels) const {
    const std::int64_t each = size_of(problem_.dtype), floats = size_of(DType::f32);
    return channels * ((signal_pitch() + 1) * (tensor_cores_ ? each : floats) + gate_pitch() * each) +
           (tensor_cores_ ? 0 : most_filters(channels) * (padded_taps() + 4) * floats);
  }

  [[nodiscard]] std::int64_t jobs(std::int64_t channels) const {
    return args_.extent.batch * ceil_div(length_, segment_) * ceil_div(args_.extent.channels, channels);
  }

  const Problem& problem_;
  const LaunchArgs& args_;
  std::int64_t length_, taps_;
  bool tensor_cores_, eights_;
  std::int64_t segment_, halo_, channels_, kib_;
};

}  // namespace

SegmentsKind prepare_segments(std::int64_t length, const Problem& problem, const LaunchArgs& args, SegmentsPass& pass) {
  const Cutter cutter(length, problem, args);
  pass = cutter.pass();
  return cutter.kind();
}

KernelStep segments_step(const Problem& problem, const SegmentsKind& kind, FieldOf<SegmentsPass> pass) {
  return {.spec = built_in_spec("hyena_conv/segments", {{"T", problem.dtype},
                                                        {"H", problem.filter_dtype},
                                                        {"kTensorCores", kind.tensor_cores},
                                                        {"kEights", kind.eights},
                                                        {"kX1Across", kind.x1_across},
                                                        {"kX2Across", kind.x2_across},
                                                        {"kOutAcross", kind.out_across}}),
          .blocks = in_field(pass / &SegmentsPass::jobs),
          .threads = kSegmentThreads,
          .shared_bytes = std::size_t{kind.kib} << 10,
          .arguments = {&LaunchArgs::out, &LaunchArgs::x1, &LaunchArgs::x2, &LaunchArgs::v, &LaunchArgs::extent,
                        &LaunchArgs::filters, pass / &SegmentsPass::cut},
          .dependent = true};
}

}  // namespace shapejit::detail::hyena
