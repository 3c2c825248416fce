// Typed access to activations, filters and biases.
#pragma once

#include "shapejit/common/pack.cuh"
#include "shapejit/hyena_conv/abi.cuh"

namespace shapejit {

using namespace abi::hyena;

// The type that holds x2 * v, and its convolution.
template <class Sample>
using Wide = typename Choose<same_type<Sample, f16>, float, Sample>::type;

__device__ __forceinline__ bool is_infinite(float value) { return fabsf(value) == bit_cast<float>(0x7f800000U); }

// x2 * v is rounded to the samples' type, unless it is beyond the range of f16.
template <class Sample>
__device__ __forceinline__ float product_of(float x2, float v) {
  const float rounded = float(Sample(x2 * v));
  return same_type<Sample, f16> && is_infinite(rounded) ? x2 * v : rounded;
}

template <class Sample, int N>
__device__ __forceinline__ Pack<Wide<Sample>, N> product_of(const Pack<Sample, N>& x2, const Pack<Sample, N>& v) {
  if constexpr (same_type<Sample, f16>) {
    float products[N];
#pragma unroll
    for (int i = 0; i < N; ++i) products[i] = product_of<f16>(x2[i], v[i]);
    return pack_of<float>(products);
  } else {
    return x2 * v;
  }
}

// Where x2 * v must stay in f16, the products beyond its range are a signal of their own, divided by kExcess.
inline constexpr float kExcess = 1 << 17;

__device__ __forceinline__ float part_of(float product, bool beyond) {
  return is_infinite(float(f16(product))) != beyond ? 0 : beyond ? product / kExcess : product;
}

// One more than the largest exponent of f16 carries into the sign.
template <class Sample, int N>
__device__ __forceinline__ u32 exponent_carries(const Pack<Sample, N>& pack) {
  u32 carries = 0;
  for (const u32 word : pack.word) carries |= (word & 0x7c007c00) + 0x04000400;
  return carries;
}

__device__ __forceinline__ bool has_carries(u32 carries) { return (carries & 0x80008000) != 0; }

template <int Access>
__device__ __forceinline__ i64 step_of(i64 time_stride) {
  return Access == kForwards || Access == kTimePacks ? 1 : Access == kBackwards ? -1 : time_stride;
}

template <class Sample>
__device__ __forceinline__ Sample* address_in(const Rows& rows, u32 batch, u32 channel, u32 time) {
  return static_cast<Sample*>(rows.data) + batch * rows.batch_stride + channel * rows.channel_stride +
         time * rows.time_stride;
}

// A channel's samples from `time` on, of which `count` exist.
template <class Sample, bool Aligned>
__device__ __forceinline__ Line<Sample, Aligned> samples_of(Rows rows, u32 batch, u32 channel, u32 time, int count) {
  if (Aligned) rows.time_stride = 1;
  return {address_in<Sample>(rows, batch, channel, time), rows.time_stride, count};
}

__device__ __forceinline__ u32 filter_of(const Filters& filters, u32 channel) {
  return (filters.first_channel + channel) / filters.group_dim;
}

__device__ __forceinline__ int reach_of(const Filters& filters) { return filters.length == 0 ? 0 : filters.length - 1; }

// One past the last sample of x2 * v before a chunk.
template <class Sample>
__device__ __forceinline__ Wide<Sample>* end_of(const History& history, const Extent& extent, int reach, u32 chunk,
                                                u32 batch, u32 channel) {
  return static_cast<Wide<Sample>*>(history.data) + u64{chunk} * history.chunk_pitch +
         u64{batch * extent.channels + channel + 1} * reach;
}

// A filter's taps, numbered from `first`.
template <class Tap, bool Aligned>
__device__ __forceinline__ Line<Tap, Aligned> taps_of(const Filters& filters, u32 filter, int first) {
  const i64 stride = Aligned ? 1 : filters.tap_stride;
  return {static_cast<Tap*>(filters.taps) + filter * filters.filter_stride + first * stride, stride,
          static_cast<int>(filters.length) - first};
}

__device__ __forceinline__ float bias_of(const Filters& filters, u32 channel) {
  const i64 index = (filters.first_channel + channel) * filters.bias_stride;
  return filters.bias == nullptr ? 0 : float_at(filters.bias, index, filters.bias_element);
}

}  // namespace shapejit
