// Puts objects in order: by prompt, then best score first, then by index. A warp counts the objects ahead of its own.
// The kernel also clears the workspace that later ones add to.
//
// It works while its predecessor ends, which has waited for the caller's earlier work and touches none of this.
#include "shapejit/common/order.cuh"
#include "shapejit/common/reduce.cuh"
#include "shapejit/masks/lists.cuh"

using namespace shapejit;

struct Claim {
  i64 prompt;
  float score;
};

__device__ __forceinline__ Claim claim_of(const Sorting& sorting, u32 object) {
  return {sorting.prompts.data != nullptr ? integer_of(sorting.prompts, object) : 0,
          sorting.scores.data != nullptr ? score_of(sorting.scores, object) : 0};
}

// As in PyTorch's argmax, NaN is above every number.
__device__ __forceinline__ bool is_above(float score, float other) { return other == other && !(score <= other); }

__device__ __forceinline__ void find_place(const Sorting& sorting, u32 object) {
  const Claim own = claim_of(sorting, object);
  u32 group = 0, ahead = 0, earlier = 0;
#pragma unroll 2
  for (u32 other = threadIdx.x % 32; other < sorting.count; other += 32) {
    const Claim theirs = claim_of(sorting, other);
    const bool is_rival = theirs.prompt == own.prompt;
    group += theirs.prompt < own.prompt;
    ahead += is_rival && (other < object ? !is_above(own.score, theirs.score) : is_above(theirs.score, own.score));
    earlier += is_rival && other < object;
  }
  const Sorted sorted{object, add_across_warp(group), own.score, add_across_warp(earlier)};
  const u32 place = sorted.group + add_across_warp(ahead);
  if (threadIdx.x % 32 != 0) return;
  sorting.order[place] = sorted;
  sorting.places[object] = place;
}

__global__ void __launch_bounds__(kThreads) sort(const Sorting sorting) {
  const u32 thread = blockIdx.x * kThreads + threadIdx.x;
  admit_successor();
#pragma unroll 1
  for (u64 i = thread; i < sorting.cleared_words; i += gridDim.x * kThreads) sorting.cleared[i] = 0;
#pragma unroll 1
  for (u32 object = thread / 32; object < sorting.count; object += gridDim.x * kWarps) find_place(sorting, object);
  wait_for_predecessor();
}
