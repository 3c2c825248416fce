// How short sequences, or the heads of long ones, are cut into the jobs of segments.cu.
#include <algorithm>

#include "core/numbers.hpp"
#include "ops/hyena_conv/layouts.hpp"
#include "ops/hyena_conv/whole_sequences.hpp"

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

// The fields that the kernel takes.
struct Operands {
  Rows LaunchArgs::*out, LaunchArgs::*x1, LaunchArgs::*x2, LaunchArgs::*v;
  Extent LaunchArgs::* extent;
  Filters LaunchArgs::* filters;
};

Operands operands_of(const Problem& problem) {
  constexpr auto kWhole = &LaunchArgs::whole;
  if (trades(problem)) return {kWhole, kWhole, kWhole, kWhole, &LaunchArgs::whole_extent, &LaunchArgs::filters};
  return {&LaunchArgs::out, &LaunchArgs::x1,     &LaunchArgs::x2,
          &LaunchArgs::v,   &LaunchArgs::extent, problem.sharded ? &LaunchArgs::gathered : &LaunchArgs::filters};
}

bool has_history(const Problem& problem) { return problem.ranks > 1 && problem.windowed; }

class Cutter {
 public:
  Cutter(std::int64_t length, const Problem& problem, const LaunchArgs& args, const Operands& operands)
      : out_(args.*operands.out),
        x1_(args.*operands.x1),
        x2_(args.*operands.x2),
        v_(args.*operands.v),
        extent_(args.*operands.extent),
        filters_(args.*operands.filters),
        dtype_(whole_type(problem)),
        filter_dtype_(gathered_type(problem)),
        length_(length),
        taps_(has_history(problem) ? filters_.length : std::min<std::int64_t>(filters_.length, length)) {
    const std::int64_t share = ceil_div(args.extent.channels, trades(problem) ? problem.ranks : 1);
    const bool shared = (filters_.group_dim | share) % 8 == 0 && toeplitz_blocks(narrowed(taps_)) <= kHeldBlocks;
    // From measurements.
    tensor_cores_ =
        dtype_ != DType::f32 && (shared ? taps_ > 17 && length > kBriefSamples : taps_ > 48 && length > 168);
    eights_ = tensor_cores_ && shared;
    const std::int64_t unit = tensor_cores_ ? 16 : kRun;
    const std::int64_t longest = tensor_cores_ || taps_ > 256 || trades(problem) ? kMostSegment : 512;
    segment_ = rounded_up(
        ceil_div(std::max<std::int64_t>(length, 1), std::max<std::int64_t>(ceil_div(length, longest), 1)), unit);
    halo_ = length > segment_ || has_history(problem) ? rounded_up(reach(), unit) : 0;

    // Four blocks should fit a multiprocessor, with the tensor cores' one or two terms of the taps.
    channels_ = kSectorBytes / size_of(dtype_);
    kib_ = !tensor_cores_ ? 55 : filter_dtype_ == dtype_ ? 45 : 35;
    while (bytes(channels_) > kib_ << 10) kib_ += 8;
    while (channels_ < std::min<std::int64_t>(extent_.channels, kWidestJobBytes / size_of(dtype_)) &&
           bytes(2 * channels_) <= kib_ << 10 && jobs(2 * channels_) >= kEnoughJobs)
      channels_ *= 2;
  }

  [[nodiscard]] SegmentsKind kind() const {
    return {.kib = static_cast<std::uint8_t>(kib_),
            .tensor_cores = tensor_cores_,
            .eights = eights_,
            .x1_across = has_channels_first(x1_),
            .x2_across = has_channels_first(x2_),
            .out_across = out_.time_stride != 1 || out_.channel_stride == 1};
  }

  [[nodiscard]] SegmentsPass pass() const {
    const SegmentsKind own = kind();
    const std::int64_t all_filters = ceil_div(filters_.first_channel + extent_.channels, filters_.group_dim);
    const std::int64_t width = kPieceBytes / size_of(dtype_);
    const bool plain_taps = filters_.tap_stride == 1 && filters_.filter_stride >= 0;
    const bool plain_inputs = is_plain(x1_, own.x1_across, extent_) && is_plain(x2_, own.x2_across, extent_) &&
                              is_plain(v_, own.x2_across, extent_);
    const bool aligned = own.out_across ? has_channel_packs(out_, dtype_, extent_.channels, width)
                                        : has_time_packs(out_, dtype_, length_, width);
    return {.cut = {.plain_taps = plain_taps ? (all_filters - 1) * filters_.filter_stride + filters_.length : 0,
                    .plain_inputs = plain_inputs ? 1U : 0U,
                    .plain_out = aligned && is_plain(out_, own.out_across, extent_) ? 1U : 0U,
                    .length = narrowed(length_),
                    .taps = narrowed(taps_),
                    .channel_bits = bits_for(channels_, 0),
                    .across = narrowed(ceil_div(extent_.channels, channels_)),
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
                    .tap_pieces = small_divisor(narrowed(padded_taps() * size_of(filter_dtype_) / kPieceBytes))},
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
    return std::min(channels, ceil_div(channels - 1, filters_.group_dim) + 1);
  }

  [[nodiscard]] std::int64_t bytes(std::int64_t channels) const {
    const std::int64_t each = size_of(dtype_), floats = size_of(DType::f32);
    return channels * ((signal_pitch() + 1) * (tensor_cores_ ? each : floats) + gate_pitch() * each) +
           (tensor_cores_ ? 0 : most_filters(channels) * (padded_taps() + 4) * floats);
  }

  [[nodiscard]] std::int64_t jobs(std::int64_t channels) const {
    return std::int64_t{extent_.batch} * extent_.chunks * ceil_div(length_, segment_) *
           ceil_div(extent_.channels, channels);
  }

  const Rows &out_, &x1_, &x2_, &v_;
  const Extent& extent_;
  const Filters& filters_;
  DType dtype_, filter_dtype_;
  std::int64_t length_, taps_;
  bool tensor_cores_, eights_;
  std::int64_t segment_, halo_, channels_, kib_;
};

}  // namespace

SegmentsKind prepare_segments(std::int64_t length, const Problem& problem, const LaunchArgs& args, SegmentsPass& pass) {
  const Cutter cutter(length, problem, args, operands_of(problem));
  pass = cutter.pass();
  return cutter.kind();
}

KernelStep segments_step(const Problem& problem, const SegmentsKind& kind, FieldOf<SegmentsPass> pass) {
  const auto [out, x1, x2, v, extent, filters] = operands_of(problem);
  return {.spec = built_in_spec("hyena_conv/segments", {{"T", whole_type(problem)},
                                                        {"H", gathered_type(problem)},
                                                        {"kHistory", has_history(problem)},
                                                        {"kGated", !trades(problem)},
                                                        {"kTensorCores", kind.tensor_cores},
                                                        {"kEights", kind.eights},
                                                        {"kX1Across", kind.x1_across},
                                                        {"kX2Across", kind.x2_across},
                                                        {"kOutAcross", kind.out_across}}),
          .blocks = in_field(pass / &SegmentsPass::jobs),
          .threads = kSegmentThreads,
          .shared_bytes = std::size_t{kind.kib} << 10,
          .arguments = {out, x1, x2, v, extent, filters, &LaunchArgs::history, pass / &SegmentsPass::cut},
          .dependent = true};
}

Plan segments_plan(const Problem& problem) {
  Plan plan{.name = "segments"};
  if (has_history(problem)) gather_surroundings(problem, plan);
  if (trades(problem)) gather_sequences(problem, plan);
  plan.steps.emplace_back(segments_step(problem, problem.segments, &LaunchArgs::segments));
  if (trades(problem)) deliver_sequences(problem, plan);
  return plan;
}

}  // namespace shapejit::detail::hyena
