// Reading packed masks, and the rule that decides between two of them.
//
// Constants: kPixels.
#pragma once

#include "shapejit/common/reduce.cuh"
#include "shapejit/masks/stack.cuh"

namespace shapejit {

inline constexpr float kNoObject = -10;
inline constexpr u32 kStepChunks = kStepBytes / sizeof(Chunk);

struct Packed : Bits {
  // A mask without pixels has one step of zeros.
  __device__ __forceinline__ u32 step_count() const {
    return extent<kPixels>(pixels) == 0 ? 1 : ceil_div<u32>(extent<kPixels>(pixels), kStepPixels);
  }
  __device__ __forceinline__ u32 segments() const { return ceil_div(step_count(), kSegmentPixels / kStepPixels); }

  __device__ __forceinline__ Chunk* step(u32 index, u32 mask) const {
    return static_cast<Chunk*>(steps) + (u64{index} * static_cast<u32>(count) + mask) * kStepChunks;
  }
  __device__ __forceinline__ u32& halves(u32 segment, u32 mask) const {
    return (areas + u64{mask / kAreaGroup} * (segments() * kAreaGroup) + mask % kAreaGroup)[segment * kAreaGroup];
  }

  __device__ __forceinline__ u32 whole_area(u32 mask) const {
    u32 total = 0;
#pragma unroll 24
    for (u32 segment = 0; segment < segments(); ++segment) total = add_halves(total, halves(segment, mask));
    return total;
  }
};

// A true division: multiplying the threshold by the union rounds differently. It never falls as `shared` grows.
__device__ __forceinline__ float iou(u32 shared, u32 area, u32 other_area) {
  const u32 either = area + other_area - shared;
  return float(shared) / float(either == 0 ? 1 : either);
}

// Whether `iou` reaches a threshold, without the division. A quotient rounds to the threshold or above if it exceeds
// the midpoint between that and the float below, which it never equals. Near there the fused remainder is exact.
class Threshold {
 public:
  __device__ __forceinline__ explicit Threshold(float value)
      : value_(value), half_gap_(value > 0 ? (value - bit_cast<float>(bit_cast<u32>(value) - 1)) / 2 : 1) {}

  __device__ __forceinline__ bool reached(u32 shared, u32 area, u32 other_area) const {
    const u32 either = area + other_area - shared;
    const float divisor = float(either == 0 ? 1 : either);
    return fmaf(-value_, divisor, float(shared)) > -half_gap_ * divisor;
  }

 private:
  float value_, half_gap_;
};

__device__ __forceinline__ i64 last_occluded(const Objects& objects, i64 object) {
  return integer_of(objects.last_occluded, object);
}

template <bool Prompts>
__device__ __forceinline__ bool compete(const Objects& objects, i64 object, i64 other) {
  return !Prompts || integer_of(objects.prompts, object) == integer_of(objects.prompts, other);
}

// Whether an object that was last occluded at `mine` is suppressed if it overlaps the other.
__device__ __forceinline__ bool yields(const Objects& objects, i64 mine, i64 other) {
  return other > -1 && (objects.reverse ? mine < other : mine > other);
}

// The masks that a mask's risk is judged by: its neighbours in the list.
__device__ __forceinline__ u32 sampled(u32 count, u32 mask, u32 index) {
  return least(mask | (kRiskSample - 1), count - 1) - least(index, count - 1);
}

// Whether the copy of a mask waits for the verdict. Copying one that is then suppressed writes it twice, and waiting
// for one that is not reads it twice. The warp calls this.
template <int Copy>
__device__ __forceinline__ bool is_put_off(const Objects& objects, u32 count, u32 mask) {
  static_assert(kRiskSample == 32);
  if (Copy != kCopySafe || objects.put_off_risk > kRiskSample) return false;
  const i64 other = last_occluded(objects, sampled(count, mask, threadIdx.x % 32));
  return u32(__popc(__ballot_sync(~0U, yields(objects, last_occluded(objects, mask), other)))) >= objects.put_off_risk;
}

}  // namespace shapejit
