// Typed access to activations, filters and biases.
#pragma once

#include "shapejit/common/pack.cuh"
#include "shapejit/hyena_conv/abi.cuh"

namespace shapejit {

using namespace abi::hyena;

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
