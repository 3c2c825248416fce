// What the patches count for each place of the order, in the workspace that `sort` cleared. There are several copies,
// since atomics on one line take turns.
#pragma once

#include "shapejit/common/order.cuh"
#include "shapejit/masks/lists.cuh"

namespace shapejit {

// Of `contest`, and of `render`. A box's sides are all maxima that start at zero: the complement of its first row and
// column, and one past its last.
enum Contested : u32 { kBefore, kAfter };
enum Rendered : u32 { kArea, kLeft, kTop, kRight, kBottom };
static_assert(kAfter + 1 == kContestTallies && kBottom + 1 == kRenderTallies);

class Tallies {
 public:
  __device__ __forceinline__ Tallies(const Resizing& resizing, const Sorting& sorting)
      : data_(sorting.cleared), count_(sorting.count), copies_(resizing.tally_copies) {}

  // In this block's copy.
  __device__ __forceinline__ u32* own(u32 tally, u32 place) const {
    return at(tally, blockIdx.x & (copies_ - 1), place);
  }

  template <class Join>
  __device__ __forceinline__ u32 joined(u32 tally, u32 place, Join join) const {
    u32 all = 0;
#pragma unroll
    for (u32 copy = 0; copy < kMostTallyCopies; ++copy) all = join(all, copy < copies_ ? *at(tally, copy, place) : 0);
    return all;
  }
  __device__ __forceinline__ u32 sum(u32 tally, u32 place) const {
    return joined(tally, place, [](u32 a, u32 b) { return a + b; });
  }
  __device__ __forceinline__ u32 largest(u32 tally, u32 place) const {
    return joined(tally, place, [](u32 a, u32 b) { return larger(a, b); });
  }

 private:
  __device__ __forceinline__ u32* at(u32 tally, u32 copy, u32 place) const {
    return data_ + ((tally * copies_ + copy) * count_ + place);
  }

  u32* data_;
  u32 count_, copies_;
};

// Once the tallies are complete, calls visit(place, object) if this thread has one.
template <class Visit>
__device__ __forceinline__ void for_own_object(const Sorting& sorting, Visit visit) {
  const u32 place = blockIdx.x * blockDim.x + threadIdx.x;
  wait_for_predecessor();
  admit_successor();
  if (place < sorting.count) visit(place, sorting.order[place].object);
}

}  // namespace shapejit
