// Resizing masks in registers. A warp takes a patch of the result, whose rows all lie between the same two rows of the
// source, and walks through the objects in order. It interpolates only those that the survey found busy there.
//
// Constants: T; kStrided: whether a row's logits may lie apart; kWidth: 4 if a lane's columns are neighbours, or 1 if
// they are a warp apart.
#pragma once

#include "shapejit/common/reduce.cuh"
#include "shapejit/masks/resizing.cuh"

namespace shapejit {

inline constexpr int kLaneColumns = kPatchColumns / 32;

class Patch {
 public:
  __device__ __forceinline__ Patch(const Resizing& resizing, u32 first_row, u32 end_row, u32 strip)
      : resizing_(resizing),
        first_row_(first_row),
        rows_(least<u32>(end_row - first_row, kPatchRows)),
        first_column_(strip * kPatchColumns + threadIdx.x % 32 * kWidth) {
#pragma unroll
    for (int r = 0; r < kPatchRows; ++r) down_[r] = taps_of(resizing, resizing.down, first_row + r, end_row);
    u32 zones = 0;
#pragma unroll
    for (int c = 0; c < kLaneColumns; ++c) {
      across_[c] = taps_of(resizing, resizing.across, column(c), resizing.across.to);
      zones |= zone_bit(resizing, across_[c].first) | zone_bit(resizing, across_[c].second);
    }
    zones_ = or_across_warp(zones);
  }

  __device__ __forceinline__ u32 first_row() const { return first_row_; }
  __device__ __forceinline__ u32 rows() const { return rows_; }
  __device__ __forceinline__ u32 column(u32 c) const { return first_column_ + c * (kWidth == 1 ? 32 : 1); }

  __device__ __forceinline__ bool is_busy(u32 mask) const {
    return ((busy_zones(resizing_, down_[0].first, mask) | busy_zones(resizing_, down_[0].second, mask)) & zones_) != 0;
  }

  // Calls visit(r, c, logit) for this lane's pixels.
  template <class Visit>
  __device__ __forceinline__ void interpolate(u32 mask, Visit visit) const {
    const T* rows[2]{row_of(mask, down_[0].first), row_of(mask, down_[0].second)};
    T corners[kLaneColumns][4];
#pragma unroll
    for (int i = 0; i < kLaneColumns * 4; ++i)
      corners[i / 4][i % 4] = *at(rows[i % 4 / 2], i % 2 == 0 ? across_[i / 4].first : across_[i / 4].second);
#pragma unroll
    for (int c = 0; c < kLaneColumns; ++c) {
      const float upper = across_[c].weights.blend(float(corners[c][0]), float(corners[c][1]));
      const float lower = across_[c].weights.blend(float(corners[c][2]), float(corners[c][3]));
#pragma unroll
      for (int r = 0; r < kPatchRows; ++r) visit(r, c, down_[r].weights.blend(upper, lower));
    }
  }

 private:
  __device__ __forceinline__ const T* row_of(u32 mask, u32 row) const {
    const abi::View& in = resizing_.masks;
    return static_cast<const T*>(in.data) + mask * in.stride[0] + row * in.stride[1];
  }
  __device__ __forceinline__ const T* at(const T* row, u32 column) const {
    return kStrided ? row + column * resizing_.masks.stride[2] : row + column;
  }

  const Resizing& resizing_;
  u32 first_row_, rows_, first_column_, zones_;
  Taps down_[kPatchRows], across_[kLaneColumns];
};

// The objects at 32 places of the order, a lane for each.
struct Batch {
  __device__ __forceinline__ Batch(const Patch& patch, const Sorting& sorting, u32 first)
      : place(first + threadIdx.x % 32),
        own(sorting.order[least<u32>(place, sorting.count - 1)]),
        busy(__ballot_sync(~0U, patch.is_busy(own.object) & (place < sorting.count))) {}

  u32 place;
  Sorted own;
  u32 busy;  // by lane
};

template <class Visit>
__device__ __forceinline__ void for_lanes(u32 lanes, Visit visit) {
#pragma unroll 1
  for (; lanes != 0; lanes &= lanes - 1) visit(u32(__ffs(lanes) - 1));
}

// Calls visit(patch) for each of this warp's.
template <class Visit>
__device__ __forceinline__ void for_own_patches(const Resizing& resizing, Visit visit) {
  const Axis& down = resizing.down;
#pragma unroll 1
  for (u32 job = blockIdx.x * (kPatchThreads / 32) + threadIdx.x / 32; job < resizing.jobs;
       job += gridDim.x * (kPatchThreads / 32)) {
    const u32 band = job / resizing.strips;
    u32 row = band, end = band + 1;
    if (down.to > down.from) {
      // Half of the lanes look for each end.
      const u32 edge = start_of_gap(down, band / resizing.bands_in_gap + threadIdx.x % 2);
      row = __shfl_sync(~0U, edge, 0) + band % resizing.bands_in_gap * kPatchRows;
      end = __shfl_sync(~0U, edge, 1);
    }
    // Rounding may give a gap one row more than its bands hold.
#pragma unroll 1
    for (; row < end; row += resizing.bands_in_gap * kPatchRows)
      visit(Patch(resizing, row, end, job % resizing.strips));
  }
}

}  // namespace shapejit
