// From a call's tensors to its problem and its LaunchArgs.
#include <algorithm>

#include "core/numbers.hpp"
#include "ops/hyena_conv_backward/layouts.hpp"

namespace shapejit::detail::hyena_backward {
namespace {

using abi::u32;

constexpr int kLeastTapBits = 3;
constexpr std::int64_t kEnoughWindows = 1024;
constexpr std::int64_t kLongestSegment = 8192;

// The order of the sums may depend only on the sizes, so jobs are cut for an H100, whatever runs them. Its blocks hold
// so many points at once, and a round's spectra are those of five such waves of jobs that have one sequence.
constexpr std::int64_t kResidentPoints = 132 << kMostBlockBits;
constexpr std::int64_t kRoundPoints = 15 * kResidentPoints;
constexpr std::int64_t kLargestPart = 256;

std::int64_t jobs_per_round(std::int64_t part_size, int bits) {
  return std::max<std::int64_t>(kRoundPoints / ((2 * part_size + 1) << bits), 1);
}

// Larger parts share more of the filter's two transforms, and smaller ones keep more blocks busy.
std::int64_t best_part_size(std::int64_t filters, std::int64_t members, int bits) {
  const auto waves = [bits](std::int64_t jobs) { return ceil_div(jobs << bits, kResidentPoints); };
  const auto cost = [&](std::int64_t size) {
    const std::int64_t jobs = filters * ceil_div(members, size);
    const std::int64_t each = bits > kMostBlockBits ? jobs_per_round(size, bits) : jobs + 1;
    return (jobs / each * waves(each) + waves(jobs % each)) * (4 * size + 2) + (size < members ? waves(jobs) : 0);
  };
  std::int64_t best = 1;
  for (std::int64_t size = 2; size <= std::min({members, kLargestPart, (kRoundPoints >> bits) / 2}); ++size)
    best = cost(size) < cost(best) ? size : best;
  return best;
}

// All of `to`, which is `rows` by `columns`.
Sum sum_into(const Matrix& to, std::int64_t rows, std::int64_t columns, const Matrix& from, std::int64_t terms,
             std::int64_t term_stride) {
  return {.to = to,
          .from = from,
          .origin = 0,
          .term_stride = term_stride,
          .count = rows * columns,
          .columns = columns,
          .summed_columns = columns,
          .begin = 0,
          .end = rows * columns,
          .terms = static_cast<u32>(terms),
          .slice_bits = 0};
}

class Preparation {
 public:
  Preparation(const HyenaConvBackward& call, const RankInfo& group, LaunchArgs& args, Temporaries& temporaries)
      : call_(call), rank_(group.rank), ranks_(group.ranks), args_(args), temporaries_(temporaries) {
    const Dims& sizes = call.x1.sizes();
    extent_ = hyena::extent_of(call.x1, ranks_, call.zigzag);
    length_ = sizes[2] * ranks_;
    taps_ = std::min(call.h.sizes()[1], length_);
    group_dim_ = std::min(call.group_dim, std::max<std::int64_t>(sizes[1], 1));
    needs_ = {.y = call.grad_x1.has_value(),
              .du = call.grad_x2 || call.grad_v,
              .taps = call.grad_h.has_value(),
              .bias = call.grad_bias.has_value()};
    const bool needs_u = needs_.y || sums(), needs_w = needs_.du || sums();
    x1_ = needs_w ? rows_of(call.x1) : Rows();
    x2_ = needs_u || call.grad_v ? rows_of(call.x2) : Rows();
    v_ = needs_u || call.grad_x2 ? rows_of(call.v) : Rows();
    grad_out_ = needs_u || needs_w ? rows_of(call.grad_out, true) : Rows();
    gradients_ = {rows_of(call.grad_x1), rows_of(call.grad_x2), rows_of(call.grad_v)};
    args.parameters = {taps_of(call.h, call.flip_taps), biases_of(call.bias, group_dim_), static_cast<u32>(taps_),
                       static_cast<u32>(group_dim_)};
  }

  Problem problem() && {
    problem_.ranks = static_cast<std::uint8_t>(ranks_);
    problem_.dtype = dtype();
    problem_.filter_dtype = call_.h.dtype();
    problem_.windowed = is_windowed(dtype(), taps_, extent_.chunk_length);
    problem_.windowed ? by_window() : by_transforms();
    problem_.multiplies_before = args_.before.count > 0;
    problem_.multiplies_after = args_.after.count > 0;
    problem_.packs = args_.packing.jobs > 0;
    problem_.totals = args_.totals.jobs > 0;
    problem_.totals_shares = args_.shares.jobs > 0;
    return problem_;
  }

 private:
  [[nodiscard]] DType dtype() const { return call_.x1.dtype(); }
  [[nodiscard]] bool sums() const { return needs_.taps || needs_.bias; }
  [[nodiscard]] bool sharded() const { return call_.sharded_filter && ranks_ > 1; }

  float* floats(std::int64_t count) { return static_cast<float*>(temporaries_.make(DType::f32, {count}).data()); }

  // The rows of a channel are neighbours.
  Rows make_rows(std::int64_t channels, std::int64_t length) {
    return {temporaries_.make(dtype(), {channels, extent_.batch, length}).data(), length, extent_.batch * length, 1};
  }

  void multiply(Products& products, const Rows& out, const Rows& first, const Rows& second = {}) const {
    add_product(products, dtype(), extent_, out, first, second);
  }

  [[nodiscard]] bool have_pairs(std::initializer_list<Rows> all, const Extent& extent) const {
    return std::ranges::all_of(all, [&](const Rows& rows) { return has_packs(rows, dtype(), extent, 2); });
  }

  void trade(std::size_t index, const TradeEnd& to, const TradeEnd& from, std::int64_t rows, u32 chunks,
             std::int64_t chunk_bytes) {
    args_.trades[index] = {to, from, rows * chunks * chunk_bytes, chunk_bytes, chunks};
    problem_.trades[index] = true;
  }

  // Taps past the whole sequence's length have a gradient of zero.
  [[nodiscard]] Sum into_grad_h(const Matrix& from, std::int64_t terms, std::int64_t term_stride) const {
    const Dims& sizes = call_.h.sizes();
    Sum sum = sum_into(taps_of(call_.grad_h, call_.flip_taps), sizes[0], sizes[1], from, terms, term_stride);
    sum.summed_columns = taps_;
    return sum;
  }

  [[nodiscard]] Sum into_grad_bias(const Matrix& from, std::int64_t terms, std::int64_t term_stride) const {
    return sum_into(biases_of(call_.grad_bias, group_dim_), call_.h.sizes()[0], group_dim_, from, terms, term_stride);
  }

  void by_window() {
    problem_.bits = hyena::bits_for(taps_, kLeastTapBits);
    problem_.pairs = have_pairs({gradients_.x1, gradients_.x2, gradients_.v}, extent_);
    Window& window = args_.window;
    std::ranges::transform(std::array{x2_, v_, x1_, grad_out_}, std::begin(window.inputs),
                           [this](const Rows& rows) { return activations_of(rows, dtype(), extent_); });
    window.gradients = gradients_;
    window.extent = extent_;
    window.needs = needs_;

    const std::int64_t rows = std::int64_t{extent_.batch} * extent_.chunks;
    const std::int64_t across = ceil_div(extent_.channels, kWindowChannels);
    const std::int64_t spans = ceil_div(extent_.chunk_length, kLongestSpan);
    const std::int64_t segment =
        std::clamp(spans * rows * across / kEnoughWindows * kLongestSpan, {kLongestSpan}, kLongestSegment);
    window.segment_length = static_cast<u32>(segment);
    window.segments = static_cast<u32>(ceil_div(extent_.chunk_length, segment));
    const std::int64_t pieces = rows * window.segments, lags = std::max<std::int64_t>(taps_, 1);
    window.jobs = grad_out_.data != nullptr ? pieces * across : 0;
    if (sums()) window.sums = floats(extent_.channels * pieces * lags);

    const Matrix by_lag = floats_at(window.sums, group_dim_ * pieces * lags);
    const Matrix by_channel = floats_at(window.sums, by_lag.row_stride, pieces * lags);
    Sum of_taps = into_grad_h(by_lag, group_dim_ * pieces, lags), of_biases = into_grad_bias(by_channel, pieces, lags);
    if (sharded()) share_filters(of_taps, of_biases);
    args_.totals = sums_of(of_taps, of_biases);
    if (ranks_ == 1) return;
    const Dims halo{rows, extent_.channels, lags - 1};
    args_.halos = {temporaries_.make(dtype(), halo).data(), temporaries_.make(dtype(), halo).data(), floats(1)};
    args_.halo_bytes = rows * extent_.channels * (lags - 1) * size_of(dtype());
  }

  // Filters and their gradients travel in f32, each followed by its channels' biases. The two sums are redirected to
  // what is scattered.
  void share_filters(Sum& of_taps, Sum& of_biases) {
    const std::int64_t own = call_.h.sizes()[0], pitch = taps_ + group_dim_;
    const std::int64_t bytes = own * pitch * size_of(DType::f32);
    float *const all = floats(ranks_ * own * pitch), *const mine = floats((sums() ? ranks_ : 1) * own * pitch);
    const auto taps_in = [&](float* table) { return floats_at(table, pitch); };
    const auto biases_in = [&](float* table) { return floats_at(table + taps_, pitch); };
    const auto spaced = [](float* table, std::int64_t by) { return TradeEnd{table, by, 0, false}; };
    Parameters& parameters = args_.parameters;
    if (needs_.y || needs_.du) {
      args_.packing = sums_of(sum_into(taps_in(mine), own, taps_, parameters.taps, 1, 0),
                              sum_into(biases_in(mine), own, group_dim_, parameters.bias, 1, 0));
      trade(0, spaced(all, bytes), spaced(mine, 0), 1, 1, bytes);
    }
    parameters.taps = taps_in(all);
    parameters.bias = biases_in(all);
    if (!sums()) return;
    of_taps = sum_into(taps_in(all), ranks_ * own, taps_, of_taps.from, of_taps.terms, of_taps.term_stride);
    of_biases =
        sum_into(biases_in(all), ranks_ * own, group_dim_, of_biases.from, of_biases.terms, of_biases.term_stride);
    trade(kTradesBefore, spaced(mine, bytes), spaced(all, bytes), 1, 1, bytes);
    args_.shares =
        sums_of(into_grad_h(taps_in(mine), ranks_, own * pitch), into_grad_bias(biases_in(mine), ranks_, own * pitch));
  }

  // Each rank takes the whole sequence of an equal share of the channels.
  void by_transforms() {
    problem_.bits = hyena::bits_for(length_, kLeastBlockBits);
    const std::int64_t share = ceil_div(extent_.channels, ranks_);
    const std::int64_t own = std::clamp<std::int64_t>(extent_.channels - rank_ * share, 0, share);
    const std::int64_t first_channel = sharded() || own == 0 ? 0 : rank_ * share;
    const std::int64_t first_filter = first_channel / group_dim_;
    const std::int64_t filters = ceil_div(first_channel + own, group_dim_) - first_filter;
    ranks_ == 1 ? lay_along_time() : trade_sequences(share);
    divide_jobs(filters, first_channel % group_dim_, own);
    args_.parameters.taps = rows_from(args_.parameters.taps, first_filter);
    args_.parameters.bias = rows_from(args_.parameters.bias, first_filter);

    Signals& signals = args_.signals;
    const std::int64_t parts = args_.jobs.parts, slots = (std::int64_t{extent_.batch} << problem_.bits) / kBiasPoints;
    if (needs_.bias) signals.bias_sums = floats(own * slots);
    Sum of_biases = into_grad_bias(floats_at(signals.bias_sums, group_dim_ * slots, slots), slots, 1);
    of_biases.origin = -first_channel * slots;
    of_biases.begin = first_channel;
    of_biases.end = first_channel + own;

    Sum of_taps = into_grad_h({}, parts, taps_);
    if (parts == 1 && filters * taps_ == of_taps.count) {
      signals.tap_sums = std::exchange(of_taps.to, {});
    } else if (needs_.taps) {
      signals.tap_sums = floats_at(floats(filters * parts * taps_), taps_);
      of_taps.from = floats_at(signals.tap_sums.data, parts * taps_);
      of_taps.origin = -first_filter * parts * taps_;
      of_taps.begin = first_filter * of_taps.columns;
      of_taps.end = (first_filter + filters) * of_taps.columns;
    }
    args_.totals = sums_of(of_taps, of_biases);

    const Gradients& out = signals.gradients;
    problem_.pairs = have_pairs({signals.x1, signals.x2, signals.v, signals.grad_out, out.x1, out.x2, out.v},
                                {extent_.batch, extent_.channels, 1, args_.jobs.length});
    problem_.tap_pairs =
        problem_.pairs && has_pairs(args_.parameters.taps, taps_) && has_pairs(signals.tap_sums, taps_);
  }

  void divide_jobs(std::int64_t filters, std::int64_t skipped, std::int64_t channels) {
    const std::int64_t members = std::min(group_dim_, channels) * extent_.batch;
    const std::int64_t size = best_part_size(filters, members, problem_.bits), parts = ceil_div(members, size);
    args_.job_count = grad_out_.data != nullptr ? filters * parts : 0;
    const std::int64_t round_jobs = std::min(args_.job_count, jobs_per_round(size, problem_.bits));
    args_.rounds = ceil_div(args_.job_count, std::max<std::int64_t>(round_jobs, 1));
    args_.round_job_points = round_jobs << problem_.bits;
    args_.round_points = args_.round_job_points * (2 * size + 1);
    if (needs_.taps)
      args_.parked_points = std::min(args_.job_count << problem_.bits, kMostMultiprocessors << kMostBlockBits);
    args_.jobs = {.round = 0,
                  .count = static_cast<u32>(args_.job_count),
                  .per_round = static_cast<u32>(round_jobs),
                  .parts = static_cast<u32>(parts),
                  .part_size = static_cast<u32>(size),
                  .batch = extent_.batch,
                  .length = static_cast<u32>(length_),
                  .bits = problem_.bits,
                  .skipped = static_cast<u32>(skipped),
                  .channels = static_cast<u32>(channels),
                  .needs = needs_};
  }

  // What does not lie along time goes through a copy that does.
  void lay_along_time() {
    const auto through_copy = [this](const Rows& rows, bool is_input) {
      if (rows.data == nullptr || rows.time_stride == 1) return rows;
      const Rows copy = make_rows(extent_.channels, length_);
      is_input ? multiply(args_.before, copy, rows) : multiply(args_.after, rows, copy);
      return copy;
    };
    args_.signals = {.x1 = through_copy(x1_, true),
                     .x2 = through_copy(x2_, true),
                     .v = through_copy(v_, true),
                     .grad_out = through_copy(grad_out_, true),
                     .gradients = {through_copy(gradients_.x1, false), through_copy(gradients_.x2, false),
                                   through_copy(gradients_.v, false)},
                     .tap_sums = {},
                     .bias_sums = nullptr};
  }

  // y comes back in the place of u, and du in that of w.
  void trade_sequences(std::int64_t share) {
    const std::int64_t bytes = size_of(dtype()), chunk_bytes = extent_.chunk_length * bytes;
    const std::int64_t own_length = length_ / ranks_, rows = share * extent_.batch;
    const auto there_and_back = [&](std::size_t index, const Rows& first, const Rows& second, bool returns) {
      if (!returns && !sums()) return std::pair<Rows, Rows>();
      const Rows home = make_rows(share * ranks_, own_length), whole = make_rows(share, length_);
      const TradeEnd at_home{home.data, rows * own_length * bytes, own_length * bytes, false};
      const TradeEnd at_owner{whole.data, chunk_bytes, length_ * bytes, true};
      multiply(args_.before, home, first, second);
      trade(index, at_owner, at_home, rows, extent_.chunks, chunk_bytes);
      if (returns) trade(kTradesBefore + index, at_home, at_owner, rows, extent_.chunks, chunk_bytes);
      return std::pair(home, whole);
    };
    problem_.trades[0] = !needs_.du;  // even if it is empty, so that ranks which want more hear of it
    const auto [y, u] = there_and_back(0, x2_, v_, needs_.y);
    const auto [du, w] = there_and_back(1, grad_out_, x1_, needs_.du);
    multiply(args_.after, gradients_.x1, y, grad_out_);
    multiply(args_.after, gradients_.x2, du, v_);
    multiply(args_.after, gradients_.v, du, x2_);
    args_.signals.x2 = args_.signals.gradients.x1 = u;
    args_.signals.grad_out = args_.signals.gradients.x2 = w;
  }

  const HyenaConvBackward& call_;
  int rank_, ranks_;
  LaunchArgs& args_;
  Temporaries& temporaries_;
  Problem problem_{};
  Extent extent_{};
  std::int64_t length_, taps_, group_dim_;  // the whole sequence's length, and the taps within it
  Needs needs_{};
  Rows x1_{}, x2_{}, v_{}, grad_out_{};  // with null data if they are not needed
  Gradients gradients_{};
};

}  // namespace

Problem prepare(const HyenaConvBackward& call, const RankInfo& group, LaunchArgs& args, Temporaries& temporaries) {
  return Preparation(call, group, args, temporaries).problem();
}

}  // namespace shapejit::detail::hyena_backward
