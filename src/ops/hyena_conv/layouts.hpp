// Tensors in the terms that the kernels of both passes take.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "common/abi.cuh"
#include "hyena_conv/abi.cuh"
#include "shapejit/tensor.hpp"

namespace shapejit::detail::hyena {

// Of the power of two that holds `count`, and at least `least`.
inline std::uint8_t bits_for(std::int64_t count, int least) {
  return static_cast<std::uint8_t>(
      std::countr_zero(std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(count, 1 << least)))));
}

// Of one rank's [B, D, l].
inline abi::hyena::Extent extent_of(const Tensor& x1, int ranks, bool zigzag) {
  const auto size = [&](std::size_t axis) { return static_cast<abi::u32>(x1.sizes()[axis]); };
  const abi::u32 chunks = ranks > 1 && zigzag ? 2 : 1;
  return {.batch = size(0), .channels = size(1), .chunks = chunks, .chunk_length = size(2) / chunks};
}

// Of [B, D, l], or with `channels_last` of [B, l, D].
inline abi::hyena::Rows rows_of(const Tensor& tensor, bool channels_last = false) {
  const Dims& strides = tensor.strides();
  return {.data = tensor.data(),
          .batch_stride = tensor.sizes()[0] > 1 ? strides[0] : 0,
          .channel_stride = strides[channels_last ? 2 : 1],
          .time_stride = strides[channels_last ? 1 : 2]};
}

// Where the first filter of [G, K] has its tap at lag 0, and the elements from one lag to the next.
struct Lags {
  void* first;
  std::int64_t stride;
};

inline Lags lags_of(const Tensor& filters, bool flipped) {
  const std::int64_t stride = filters.strides()[1];
  if (!flipped || filters.elements() == 0) return {filters.data(), stride};
  return {static_cast<char*>(filters.data()) + (filters.sizes()[1] - 1) * stride * size_of(filters.dtype()), -stride};
}

// Whether every `width` elements along the axis of stride `along` are an aligned pack. `others` is all else that must
// be a multiple of that, or-ed together.
inline bool has_packs(const void* data, std::int64_t element_bytes, std::int64_t along, std::int64_t others,
                      std::int64_t width) {
  return along == 1 && others % width == 0 && reinterpret_cast<std::intptr_t>(data) % (width * element_bytes) == 0;
}

inline bool has_time_packs(const abi::hyena::Rows& rows, DType dtype, std::int64_t length, std::int64_t width) {
  return has_packs(rows.data, size_of(dtype), rows.time_stride, rows.batch_stride | rows.channel_stride | length,
                   width);
}

inline bool has_channel_packs(const abi::hyena::Rows& rows, DType dtype, std::int64_t channels, std::int64_t width) {
  return has_packs(rows.data, size_of(dtype), rows.channel_stride, rows.batch_stride | rows.time_stride | channels,
                   width);
}

// Whether its channels are closer together than its samples.
inline bool has_channels_first(const abi::hyena::Rows& rows) {
  return rows.channel_stride != 0 && std::abs(rows.channel_stride) < std::abs(rows.time_stride);
}

}  // namespace shapejit::detail::hyena
