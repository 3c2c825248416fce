// Counts each resized mask's pixels, and those where it has the highest logit of its prompt. Bound by the latency of
// the L2 where masks are blobs, and by the rate of instructions where all are busy everywhere.
//
// Constants: T, kStrided, kWidth.
#include "shapejit/common/order.cuh"
#include "shapejit/masks/patch.cuh"
#include "shapejit/masks/tallies.cuh"

using namespace shapejit;

// The best so far at each of a lane's pixels. A NaN beats every number, and so leaves the pixel to none.
class Leaders {
 public:
  __device__ __forceinline__ void challenge(int pixel, float logit, u32 place) {
    if (logit > best_[pixel]) place_[pixel] = place;
    best_[pixel] = larger_or_nan(best_[pixel], logit);
  }

  // Adds up the pixels that each has won, and starts afresh. The warp counts in a window of places at a time.
  __device__ __forceinline__ void settle(const Tallies& tallies) {
    __shared__ u32 windows[kPatchThreads / 32][kWindow];
    u32* won = windows[threadIdx.x / 32];
#pragma unroll 1
    while (const u32 end = largest_across_warp(end_of_places())) {
      const u32 first = (end - 1) / kWindow * kWindow;
#pragma unroll
      for (u32 i = 0; i < kWindow; i += 32) won[i + threadIdx.x % 32] = 0;
      __syncwarp();
#pragma unroll
      for (int pixel = 0; pixel < kLanePixels; ++pixel) {
        if (!(best_[pixel] > 0 && place_[pixel] >= first)) continue;
        atomicAdd(won + (place_[pixel] - first), 1U);
        best_[pixel] = 0;
      }
      __syncwarp();
#pragma unroll
      for (u32 i = 0; i < kWindow; i += 32) {
        const u32 own = i + threadIdx.x % 32;
        if (won[own] != 0) atomicAdd(tallies.own(kAfter, first + own), won[own]);
      }
    }
#pragma unroll
    for (float& best : best_) best = 0;
  }

 private:
  static constexpr int kLanePixels = kPatchRows * kLaneColumns;
  static constexpr u32 kWindow = 128;

  __device__ __forceinline__ u32 end_of_places() const {
    u32 end = 0;
#pragma unroll
    for (int pixel = 0; pixel < kLanePixels; ++pixel) end = larger(end, best_[pixel] > 0 ? place_[pixel] + 1 : 0);
    return end;
  }

  float best_[kLanePixels] = {};
  u32 place_[kLanePixels] = {};
};

__device__ __forceinline__ void contest_patch(const Patch& patch, const Sorting& sorting, const Tallies& tallies) {
  Leaders leaders;
  u32 group = 0;
#pragma unroll 1
  for (u32 first = 0; first < sorting.count; first += 32) {
    const Batch batch(patch, sorting, first);
    u32 own_area = 0;
    for_lanes(batch.busy, [&](u32 lane) {
      const u32 mask = __shfl_sync(~0U, batch.own.object, lane);
      const u32 its_group = __shfl_sync(~0U, batch.own.group, lane);
      if (its_group != group) leaders.settle(tallies);
      group = its_group;
      u32 area = 0;
      patch.interpolate(mask, [&](int r, int c, float logit) {
        if (logit > 0) ++area;
        leaders.challenge(r * kLaneColumns + c, logit, first + lane);
      });
      area = add_across_warp(area);
      if (lane == threadIdx.x % 32) own_area = area;
    });
    if (own_area != 0) atomicAdd(tallies.own(kBefore, batch.place), own_area);
  }
  leaders.settle(tallies);
}

__global__ void __launch_bounds__(kPatchThreads, 5) contest(const Resizing resizing, const Sorting sorting) {
  wait_for_predecessor();
  admit_successor();
  for_own_patches(resizing, [&](const Patch& patch) { contest_patch(patch, sorting, {resizing, sorting}); });
}
