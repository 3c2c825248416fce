// Bilinear resizing along one axis, rounded as PyTorch rounds it on a GPU, and what the survey found.
#pragma once

#include "shapejit/masks/lists.cuh"

namespace shapejit {

struct Weights {
  float first, second;

  __device__ __forceinline__ float blend(float a, float b) const { return fmaf(first, a, second * b); }
};

// The two source pixels that a pixel of the result lies between.
struct Taps {
  u32 first, second;
  Weights weights;
};

__device__ __forceinline__ float source_of(const Axis& axis, u32 pixel) {
  return fmaf(axis.scale, float(pixel) + 0.5F, -0.5F);
}

// A pixel from `end` on has no weights, so it is never positive.
__device__ __forceinline__ Taps taps_of(const Resizing& resizing, const Axis& axis, u32 pixel, u32 end) {
  const float source = fmaxf(source_of(axis, least(pixel, end - 1)), 0.0F);
  const u32 first = least(u32(source), axis.from - 1);
  const float weight = fminf(source - float(first), 1.0F);
  // A copy's second weight is too small to change a logit. Zero would make NaN of an infinite one.
  const Taps taps = resizing.copies ? Taps{first, first, {1, 0x1p-30F}}
                                    : Taps{first, least(first + 1, axis.from - 1), {1 - weight, weight}};
  return {taps.first, taps.second, pixel < end ? taps.weights : Weights{0, 0}};
}

// Gap g lies between source pixels g - 1 and g. Returns the first pixel of the result that is not in an earlier one.
__device__ __forceinline__ u32 start_of_gap(const Axis& axis, u32 gap) {
  u32 low = gap > axis.from ? axis.to : 0, high = axis.to;
#pragma unroll 1
  while (low < high) {
    const u32 middle = (low + high) / 2;
    const bool is_earlier = source_of(axis, middle) < float(gap) - 1;
    low = is_earlier ? middle + 1 : low;
    high = is_earlier ? high : middle;
  }
  return low;
}

// A row of a mask has 32 zones.
__device__ __forceinline__ u32 zone_bit(const Resizing& resizing, u32 column) {
  return 1U << (column * resizing.zone_step >> 27);
}

__device__ __forceinline__ u32& busy_zones(const Resizing& resizing, u32 row, u32 mask) {
  return resizing.busy[row * resizing.masks.size[0] + mask];
}

}  // namespace shapejit
