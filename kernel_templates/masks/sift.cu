// Decides and finishes at most kMostSifted masks in one launch.
//
// A mask has a block for each of its parts. Each reaches the verdict by itself, since sharing it would take another
// launch. It then fills its part, or makes the copy that `pack` put off. Bound by the verdict's latency, then by
// memory bandwidth.
//
// Constants: T, Out, kPixels, kWidth, kCopy, kPrompts.
#include "shapejit/common/order.cuh"
#include "shapejit/masks/rivals.cuh"

using namespace shapejit;

constexpr int kStepsAtOnce = kWidth == 1 ? 1 : kSiftedSteps;

struct Part {
  u32 mask, first_step, end_step;
};

__device__ __forceinline__ Part own_part(const Packed& bits) {
  const u32 parts = gridDim.x / static_cast<u32>(bits.count);
  const u32 index = blockIdx.x % parts;
  return {blockIdx.x / parts, index * bits.step_count() / parts, (index + 1) * bits.step_count() / parts};
}

__device__ __forceinline__ void copy(const Masks<Out>& out, const Masks<T>& in, const Part part) {
#pragma unroll 1
  for (u32 first = part.first_step + threadIdx.x / 32; first < part.end_step; first += kStepsAtOnce * kWarps) {
    Strip<T> strips[kStepsAtOnce];
#pragma unroll
    for (int i = 0; i < kStepsAtOnce; ++i) {
      if (first + i * kWarps < part.end_step)
        strips[i].template load<Reuse::never>({in, part.mask, first + i * kWarps});
    }
#pragma unroll
    for (int i = 0; i < kStepsAtOnce; ++i) {
      if (first + i * kWarps < part.end_step) strips[i].store(Place<Out>(out, part.mask, first + i * kWarps));
    }
  }
}

__device__ __forceinline__ void suppress(const Masks<Out>& out, const Part part) {
#pragma unroll 1
  for (u32 step = part.first_step + threadIdx.x / 32; step < part.end_step; step += kWarps)
    fill(Place<Out>(out, part.mask, step), kNoObject);
}

// The blocks are a multiple of the count.
__global__ void __launch_bounds__(kThreads, 3)
    sift(const __grid_constant__ Masks<Out> out, const __grid_constant__ Masks<T> in, const Packed bits,
         const Objects objects) {
  __shared__ Rivals<kMostSifted> rivals;
  const Threshold threshold(objects.threshold);
  const Part part = own_part(bits);
  // No wait is needed to read the lists: the kernel starts only after `pack` has waited for the caller's earlier work.
  const bool outranked = threadIdx.x < bits.count &&
                         yields(objects, last_occluded(objects, part.mask), last_occluded(objects, threadIdx.x)) &&
                         compete<kPrompts>(objects, part.mask, threadIdx.x);
  const bool put_off = is_put_off<kCopy>(objects, bits.count, part.mask);
  rivals.clear();
  __syncthreads();
  wait_for_predecessor(addresses_of(&bits.halves(0, part.mask), &bits.halves(0, threadIdx.x)));

  if (outranked) rivals.consider(bits, threshold, part.mask, threadIdx.x);
  // The last thread has no other mask to see to.
  const bool reports = threadIdx.x == kThreads - 1 && part.first_step == 0;
  if (reports && objects.areas.data != nullptr) entry<i64>(objects.areas, part.mask) = bits.whole_area(part.mask);
  const bool suppressed = rivals.overlap(bits, threshold, part.mask);
  // No sooner: the successor's blocks would slow these down as they start.
  admit_successor();
  if (suppressed) {
    if (reports) entry<bool>(objects.suppressed, part.mask) = true;
    suppress(out, part);
  } else if (put_off) {
    copy(out, in, part);
  }
}
