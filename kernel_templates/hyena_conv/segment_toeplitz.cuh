// A job's convolutions on the tensor cores. A warp takes a whole channel at a time, or a few lines of eight channels
// that share a filter, which needs fewer instructions.
//
// Constants: those of segment_job.cuh.
#pragma once

#include "shapejit/hyena_conv/segment_job.cuh"
#include "shapejit/hyena_conv/tap_blocks.cuh"

namespace shapejit {

template <class Half>
class SegmentToeplitz {
  using Quad = Pack<Half, 4>;
  static constexpr bool kScaled = Terms<Half>::kScaled;
  static constexpr int kWarps = kSegmentThreads / 32;

 public:
  using Shared = typename TapBlocks<Half>::Shared[kWarps];

  // The shuffle tells the compiler that a warp's lanes stay together.
  __device__ __forceinline__ SegmentToeplitz(const SegmentJob& job, Shared& shared)
      : job_(job),
        warp_(__shfl_sync(~0U, threadIdx.x / 32, 0)),
        taps_(shared[warp_]),
        own_lines_((job.samples + 15) >> 4),
        lines_(own_lines_ + (job.before >> 4)),
        blocks_(least<int>(lines_, toeplitz_blocks(job.cut.taps))) {}

  __device__ __forceinline__ void by_channels(const Rows& x2, const Rows& v) {
    const int each = job_.rows() / kWarps, first = warp_ * each;
    // A lane for each of the warp's channels.
    const u32 own = least(first + lane(), job_.channels - 1);
    const u32 filter = filter_of(job_.filters, job_.first_channel + own);
    const float bias = job_.bias(own);
#pragma unroll 1
    for (int c = 0; c < least(each, job_.channels - first); ++c)
      take_channel(first + c, __shfl_sync(~0U, filter, c), __shfl_sync(~0U, bias, c), x2, v);
  }

  // Where there are fewer eights than warps, those take turns with an eight's lines. No product has overflowed.
  __device__ __forceinline__ void by_eights() {
    const int bits = job_.cut.channel_bits - 3, most = job_.cut.lines_at_once;
#pragma unroll 1
    for (int first = 8 * warp_ & (job_.rows() - 1); first < job_.channels; first += 8 * kWarps) {
      const int own = first + lane() % 4 * 2;
      const float biases[2]{job_.bias(own), job_.bias(own + 1)};
      const u32 filter = filter_of(job_.filters, job_.first_channel + first);
      if (filter != filter_) {
        scale_ = {};
        loss_ = {};
        taps_.load(job_.filters, job_.cut.taps, filter_ = filter, 0, scale_, loss_);
      }
      Half* const row = job_.signal<Half>(first + lane() / 4);
      if (warp_ >> bits == 0) pad(row, lane() % 4, 4);
#pragma unroll 1
      for (int end = own_lines_ - (warp_ >> bits) * most; end > 0; end -= larger(kWarps >> bits, 1) * most) {
        const Lines lines{least(end, most), end + (job_.before >> 4), place_of(row + 16 * (end - 1) + lane() % 4 * 4)};
        TileSums sums{};
        taps_.template apply<1>(sums, lines, 0, blocks_);
#pragma unroll
        for (int i = 0; i < 2 * kSegmentTiles && i / 2 < lines.own; ++i)
          finish(sums, i, own + i % 2, end - 1 - i / 2, biases[i % 2], true);
      }
    }
  }

 private:
  static __device__ __forceinline__ int lane() { return threadIdx.x % 32; }

  static __device__ __forceinline__ int place_of(const Half* sample) {
    return reinterpret_cast<const char*>(sample) - dynamic_shared<char>();
  }

  static __device__ __forceinline__ void multiply(TileSums& sums, float factor) {
#pragma unroll
    for (int i = 0; i < 4 * kSegmentTiles; ++i) sums[i / 4][i % 4] *= factor;
  }

  // Fills a row's last line with zeros, as one of so many lanes.
  __device__ __forceinline__ void pad(Half* row, int own, int lanes) const {
#pragma unroll
    for (int i = 0; i < 16; i += lanes) {
      if (job_.samples + own + i < 16 * own_lines_) row[job_.samples + own + i] = Half{};
    }
    __syncwarp();
  }

  // For this lane's pair number i.
  __device__ __forceinline__ void finish(TileSums& sums, int i, int channel, int line, float bias, bool gate) const {
    const int sample = 16 * line + lane() / 4 * 2;
    const auto* at = reinterpret_cast<const Pack<Half, 2>*>(job_.signal<Half>(channel) + sample);
    const Pack<Half, 2> own = *at;
    float* const pair = sums[i / 2] + i % 2;
#pragma unroll
    for (int j = 0; j < 2; ++j) pair[2 * j] = fmaf(bias, own[j], pair[2 * j] * (kScaled ? scale_.inverse() : 1));
    if constexpr (Terms<Half>::kCut) {
      const Pack<Half, 2> earlier = loss_.lag() <= job_.before + sample ? at[-loss_.lag() / 2] : Pack<Half, 2>{};
#pragma unroll
      for (int j = 0; j < 2; ++j) pair[2 * j] = fmaf(loss_.sum, earlier[j], pair[2 * j]);
    }
    if (gate) job_.gate<2>(channel, sample, {pair[0], pair[2]});
  }

  __device__ __forceinline__ void take_channel(int channel, u32 filter, float bias, const Rows& x2, const Rows& v) {
    signal_ = job_.signal<Half>(channel);
    if (lane() < 4) signal_[lane() - 4 - job_.before] = Half{};
    pad(signal_, lane(), 32);
    if (filter != filter_) scale_ = {};
    const bool in_two = may_have_overflowed();
    TileSums sums{};
#pragma unroll 1
    for (bool beyond = in_two;; beyond = false) {
      if (in_two) stage_part(channel, x2, v, beyond);
      add_blocks(sums, filter);
#pragma unroll
      for (int i = 0; i < 2 * kSegmentTiles && i / 2 * 8 < own_lines_; ++i) {
        const int line = own_lines_ - 8 + lane() % 4 * 2 + (i % 2 - i / 2 * 8);
        if (line >= 0) finish(sums, i, channel, line, bias, !beyond);
      }
      if (!beyond) break;
      multiply(sums, kExcess * (kScaled ? scale_.factor() : 1));
    }
  }

  // A filter of few blocks stays for the next channel.
  __device__ __forceinline__ void add_blocks(TileSums& sums, u32 filter) {
    const bool stays = filter == filter_ && blocks_ <= kHeldBlocks;
    if (!stays) loss_ = {};
    filter_ = filter;
    const Lines lines{own_lines_, lines_, place_of(signal_) + 2 * (16 * (own_lines_ - 8) + 4 * lane()),
                      place_of(signal_ - job_.before - 4)};
#pragma unroll 1
    for (int first = 0; first < blocks_; first += kHeldBlocks) {
      const TapScale earlier = scale_;
      if (!stays) taps_.load(job_.filters, job_.cut.taps, filter, first, scale_, loss_);
      if (kScaled && scale_.exponent != earlier.exponent) multiply(sums, scale_.factor() * earlier.inverse());
      taps_.template apply<8>(sums, lines, first, least(blocks_, first + kHeldBlocks));
    }
  }

  __device__ __forceinline__ bool may_have_overflowed() const {
    if (!same_type<Half, f16>) return false;
    u32 carries = 0;
#pragma unroll 1
    for (int index = lane(); index < 4 * lines_; index += 32)
      carries |= exponent_carries(reinterpret_cast<const Quad*>(signal_ - job_.before)[index]);
    return __any_sync(~0U, has_carries(carries));
  }

  __device__ __forceinline__ void stage_part(u32 channel, const Rows& x2, const Rows& v, bool beyond) const {
    const auto value = [&](const Rows& rows, int sample) {
      return float(*address_in<Half>(rows, job_.batch, job_.first_channel + channel, job_.time + sample));
    };
    __syncwarp();
#pragma unroll 1
    for (int sample = lane() - job_.before; sample < job_.samples; sample += 32) {
      const bool is_earlier = kHistory && sample < -job_.in_chunk;
      signal_[sample] = Half(
          part_of(is_earlier ? job_.earlier(channel).value(sample) : value(x2, sample) * value(v, sample), beyond));
    }
    __syncwarp();
  }

  const SegmentJob& job_;
  int warp_;
  TapBlocks<Half> taps_;
  int own_lines_, lines_, blocks_;  // that get results; those with the halo's; and of the filter, that reach any
  Half* signal_ = nullptr;
  u32 filter_ = ~0U;
  TapScale scale_;
  Loss loss_;
};

}  // namespace shapejit
