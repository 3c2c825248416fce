// Tries to decide each of many masks by its rivals, a block to a mask. Masks that are blobs have few. If one has too
// many, and the first do not suppress it, the blocks give up and leave all to `pairs`.
//
// Constants: kPixels, kWidth, kPrompts.
#include "shapejit/common/order.cuh"
#include "shapejit/masks/rivals.cuh"

using namespace shapejit;

constexpr u32 kMostRivals = 12;

__global__ void __launch_bounds__(kThreads, 3) screen(const Packed bits, const Objects objects) {
  __shared__ Rivals<kMostRivals> rivals;
  const Threshold threshold(objects.threshold);
  wait_for_predecessor();
  admit_successor();
#pragma unroll 1
  for (u32 mask = blockIdx.x; mask < bits.count; mask += gridDim.x) {
    const i64 mine = last_occluded(objects, mask);
    rivals.clear();
    if (__syncthreads_or(threadIdx.x == 0 && atomicOr(objects.undecided, 0U) != 0)) return;
#pragma unroll 1
    for (u32 other = threadIdx.x; other < bits.count; other += kThreads) {
      if (yields(objects, mine, last_occluded(objects, other)) && compete<kPrompts>(objects, mask, other))
        rivals.consider(bits, threshold, mask, other);
    }
    const bool suppressed = rivals.overlap(bits, threshold, mask);
    if (threadIdx.x == 0 && suppressed) entry<bool>(objects.suppressed, mask) = true;
    if (threadIdx.x == 0 && !suppressed && rivals.overflowed()) atomicOr(objects.undecided, 1U);
    __syncthreads();
  }
}
