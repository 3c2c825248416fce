// Streaming a mask through registers. A warp takes one step, and each thread a strip of that: 16 pixels, in runs a warp
// apart.
#pragma once

#include "shapejit/masks/stack.cuh"

namespace shapejit {

inline constexpr int kRuns = kStepPixels / 32 / kWidth;

// Where a block takes a segment, this warp's step.
__device__ __forceinline__ u32 own_step(u32 segment) { return segment * kWarps + threadIdx.x / 32; }

// Where this thread's strip is.
template <class T>
class Place {
 public:
  __device__ __forceinline__ Place(const Masks<T>& masks, u32 mask, u32 step)
      : masks_(masks),
        mask_(mask),
        pixel_(step * kStepPixels + threadIdx.x % 32 * kWidth),
        first_(kWidth > 1 ? masks.run(mask, pixel_) : nullptr) {}

  __device__ __forceinline__ u32 pixel(int run) const { return pixel_ + run * 32 * kWidth; }
  __device__ __forceinline__ bool has(int run) const { return pixel(run) < masks_.size(); }
  __device__ __forceinline__ Run<T>* first() const { return first_; }
  __device__ __forceinline__ Run<T>* at(int run) const {
    return kWidth > 1 ? first_ + run * 32 : masks_.run(mask_, pixel(run));
  }

 private:
  const Masks<T>& masks_;
  u32 mask_, pixel_;
  Run<T>* first_;
};

template <class T>
__device__ __forceinline__ void write(Run<T>* place, const Run<T>& run) {
  if constexpr (sizeof(run) == sizeof(Chunk)) {
    store_chunk_for_good(place, bit_cast<Chunk>(run));
  } else {
    *place = run;
  }
}

// Pixels past the end of the mask are zeros.
template <class T>
struct Strip {
  Run<T> runs[kRuns] = {};

  template <Reuse Hint>
  __device__ __forceinline__ void load(const Place<T>& from) {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      if (!from.has(run)) continue;
      if constexpr (sizeof(Run<T>) == sizeof(Chunk)) {
        runs[run] = bit_cast<Run<T>>(load_chunk<Hint>(from.at(run)));
      } else {
        runs[run] = *from.at(run);
      }
    }
  }

  template <class Out>
  __device__ __forceinline__ void store(const Place<Out>& to) const {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      if (to.has(run)) write(to.at(run), converted<Out>(runs[run]));
    }
  }

  // A bit for each pixel that is greater than zero.
  __device__ __forceinline__ u32 inside() const {
    u32 bits = 0;
#pragma unroll
    for (int i = 0; i < kRuns * kWidth; ++i) bits |= u32{float(runs[i / kWidth].pixel[i % kWidth]) > 0} << i;
    return bits;
  }
};

template <class T>
__device__ __forceinline__ void fill(const Place<T>& to, float value) {
#pragma unroll
  for (int run = 0; run < kRuns; ++run) {
    if (to.has(run)) write(to.at(run), run_of<T>(value));
  }
}

}  // namespace shapejit
