// One chunk of one batch row, and the featurizer that slides along it. Times count from the chunk's start.
//
// Constants: T; kWidth, at least the featurizer's; kMasked, false if there is no mask; kUngated, if the result is the
// filter's sums in f32, for the backward pass; and the types kFeaturizerType, kBiasType, kFilterType, kSkipType,
// kRecentType and kInnerType.
#pragma once

#include "shapejit/common/order.cuh"
#include "shapejit/hyena_mixer/strided.cuh"

namespace shapejit {

using Result = Choose<kUngated, float, T>::type;

// A channel's three columns of z.
inline constexpr int kGate = 0, kKey = 1, kValue = 2;

struct Row {
  __device__ __forceinline__ Row(const Mixer& of, u32 in_batch, u32 chunk)
      : mixer(of), index(chunk * of.batch + in_batch), batch_row(in_batch), origin(i64{chunk} * of.length) {}

  __device__ __forceinline__ Row(const Mixer& of, u32 row)
      : Row(of, row < of.batch ? row : row - of.batch, row >= of.batch) {}

  __device__ __forceinline__ int width() const { return kFeaturizerType == kAnyType ? mixer.width : kWidth; }

  __device__ __forceinline__ u64 z_address(int time, u32 column) const {
    return reinterpret_cast<u64>(mixer.z.data) + offset_in(mixer.z, batch_row, origin + time, column) * sizeof(T);
  }

  __device__ __forceinline__ Result* out_at(int time, u32 channel) const {
    return static_cast<Result*>(mixer.out.data) + offset_in(mixer.out, batch_row, origin + time, channel);
  }

  // False for padding. Times outside the chunk are none.
  __device__ __forceinline__ bool keeps(int time) const {
    if (!kMasked || mixer.mask.data == nullptr || time < 0 || time >= mixer.length) return true;
    const void* mask = mixer.mask.data;
    const i64 at = offset_in(mixer.mask, batch_row, origin + time, 0);
    const u64 bits = mixer.mask_bytes == 1   ? static_cast<const unsigned char*>(mask)[at]
                     : mixer.mask_bytes == 2 ? static_cast<const unsigned short*>(mask)[at]
                     : mixer.mask_bytes == 4 ? static_cast<const u32*>(mask)[at]
                                             : static_cast<const u64*>(mask)[at];
    return (bits & mixer.mask_bits) != 0;
  }

  // Bit i is keeps(first + i). The whole warp asks.
  __device__ __forceinline__ u32 kept_from(int first) const {
    return kMasked ? __ballot_sync(~0U, keeps(first + threadIdx.x % 32)) : ~0U;
  }

  __device__ __forceinline__ float z_within(int time, u32 column) const {
    const float value = float(*reinterpret_cast<const T*>(z_address(time, column)));
    return keeps(time) ? value : 0;
  }

  // For negative times. What the state does not reach back to is zero.
  __device__ __forceinline__ float z_before(int time, u32 column) const {
    const int age = width() - 1 + time;
    return age >= 0 ? value_at<kRecentType>(mixer.before.recent, index, column, age) : 0;
  }

  __device__ __forceinline__ float u_before(int time, u32 channel) const {
    const int age = mixer.taps - 1 + time;
    return age >= 0 ? value_at<kInnerType>(mixer.before.inner, index, channel, age) : 0;
  }

  __device__ __forceinline__ float z_at(int time, u32 column) const {
    return time < 0 ? z_before(time, column) : z_within(time, column);
  }

  const Mixer& mixer;
  const u32 index, batch_row;
  const i64 origin;
};

__device__ __forceinline__ float unless_padding(u32 kept, int bit, float value) {
  return !kMasked || (kept >> bit & 1) != 0 ? value : 0;
}

// One column's featurizer, with the values of z that it has last seen.
class Feature {
 public:
  // A failed group's poison spoils every result through the bias.
  __device__ __forceinline__ Feature(const Row& row, u32 of_column)
      : column(of_column), bias_(value_at<kBiasType>(row.mixer.bias, column)) {
    if (row.mixer.poison != nullptr) bias_ += *row.mixer.poison;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const int tap = i - kWidth + row.width();
      taps_[i] = tap >= 0 ? value_at<kFeaturizerType>(row.mixer.featurizer, column, tap) : 0;
    }
  }

  // `z(time)` gives the values just before time 0.
  template <class Z>
  __device__ __forceinline__ void start(Z z) {
#pragma unroll
    for (int i = 1; i < kWidth; ++i) seen_[i] = z(i - kWidth);
  }

  // From global memory. The first two branches keep the loads free of any, so that they overlap.
  __device__ __forceinline__ void start_at(const Row& row, int time) {
    if (time >= kWidth) return start([&](int back) { return row.z_within(time + back, column); });
    if (time == 0) return start([&](int back) { return row.z_before(back, column); });
    start([&](int back) { return row.z_at(time + back, column); });
  }

  __device__ __forceinline__ float next(float z) {
    float sum = bias_;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      seen_[i] = i + 1 < kWidth ? seen_[i + 1] : z;
      sum = fmaf(taps_[i], seen_[i], sum);
    }
    return sum;
  }

  // What it has seen becomes the state.
  __device__ __forceinline__ void leave_state(const Row& row) const {
#pragma unroll
    for (int i = 1; i < kWidth; ++i) {
      const int age = i - kWidth + row.width() - 1;
      if (kRecentType != kAbsent && age >= 0)
        store_at<kAnyType>(row.mixer.after.recent, row.batch_row, column, age, seen_[i]);
    }
  }

  const u32 column;

 private:
  float bias_, taps_[kWidth], seen_[kWidth] = {};
};

// The three of a channel.
struct Features {
  __device__ __forceinline__ Features(const Row& row, u32 channel)
      : gate(row, 3 * channel + kGate), key(row, 3 * channel + kKey), value(row, 3 * channel + kValue) {}

  __device__ __forceinline__ void start_at(const Row& row, int time) {
    gate.start_at(row, time);
    key.start_at(row, time);
    value.start_at(row, time);
  }

  __device__ __forceinline__ float next_u(const Row& row, int time) {
    const float u = key.next(row.z_within(time, key.column)) * value.next(row.z_within(time, value.column));
    return row.keeps(time) ? u : 0;
  }

  // At any one time within the chunk.
  __device__ __forceinline__ float u_at(const Row& row, int time) {
    key.start_at(row, time);
    value.start_at(row, time);
    return next_u(row, time);
  }

  __device__ __forceinline__ void leave_state(const Row& row) const {
    gate.leave_state(row);
    key.leave_state(row);
    value.leave_state(row);
  }

  Feature gate, key, value;
};

// Zero outside the filter.
__device__ __forceinline__ float tap_at(const Mixer& mixer, u32 filter, int lag) {
  const float tap = value_at<kFilterType>(mixer.filter, filter, least(larger(lag, 0), mixer.taps - 1));
  return lag >= 0 && lag < mixer.taps ? tap : 0;
}

}  // namespace shapejit
