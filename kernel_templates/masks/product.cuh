// Counting the pixels that every mask of `a` shares with every mask of `b`, as a product of binary matrices.
//
// The steps of all tiles lie end to end, and each block takes an equal stretch. Blocks that share a tile add to its
// sums in workspace, and whichever comes last finishes it, so none ever waits. Without that workspace the stretches are
// whole tiles. Bound by the tensor cores, whatever the masks look like.
#pragma once

#include "shapejit/masks/bit_tile.cuh"

namespace shapejit {

inline constexpr int kWarpsAcross = kTile / BitTile::kColumns;
static_assert(kTile / BitTile::kRows * kWarpsAcross * 32 == kThreads && 2 * kTile == kThreads);

// The first row and column of a tile, or of a warp's part of one.
struct Corner {
  u32 row, column;
};

// A tile's edges are its rows, then its columns, and each thread sees to one.
__device__ __forceinline__ u32 own_edge(Corner corner) {
  return (threadIdx.x < kTile ? corner.row : corner.column) + threadIdx.x % kTile;
}

// Returns whether the tile is now complete, and if so leaves its totals in `part`.
__device__ __forceinline__ bool join_others(BitTile& part, const Sums& sums, u64 tile, u32 own_steps, u32 steps) {
  u32* totals = sums.data + tile * kTile * kTile + threadIdx.x / 32 * BitTile::kRows * BitTile::kColumns;
  u32* steps_done = sums.data + sums.tiles * kTile * kTile + tile;
  part.add_to(totals);
  __syncthreads();
  bool last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicAdd(steps_done, own_steps) + own_steps == steps;
    __threadfence();
  }
  if (!__syncthreads_or(last)) return false;
  part.read_from(totals);
  return true;
}

// This block's share. If `Symmetric`, the two stacks are one, and only the tiles on and below the diagonal are needed.
template <bool Symmetric>
class Product {
 public:
  __device__ __forceinline__ Product(const Packed& a, const Packed& b, const Sums& sums)
      : a_(a), b_(b), sums_(sums), steps_(a.step_count()), across_(ceil_div<u32>(b.count, kTile)) {
    const u64 down = ceil_div<u32>(a.count, kTile);
    const u64 tiles = Symmetric ? down * (down + 1) / 2 : down * across_;
    stretch_ = sums.tiles != 0 ? ceil_div<u64>(tiles * steps_, gridDim.x) : ceil_div<u64>(tiles, gridDim.x) * steps_;
    stop_ = least((blockIdx.x + 1) * stretch_, tiles * steps_);
    own_ = {threadIdx.x / 32 / kWarpsAcross * BitTile::kRows, threadIdx.x / 32 % kWarpsAcross * BitTile::kColumns};
  }

  // For each tile, every thread calls read_edges(corner). A warp whose part is complete calls finish(part, corner,
  // own).
  template <class ReadEdges, class Finish>
  __device__ __forceinline__ void multiply(ReadEdges read_edges, Finish finish) const {
#pragma unroll 1
    for (u64 at = blockIdx.x * stretch_; at < stop_; at = (at / steps_ + 1) * steps_) {
      const u64 tile = at / steps_;
      const u32 begin = at % steps_;
      const u32 end = least<u64>(steps_, stop_ - tile * steps_);
      const Corner corner = corner_of(tile);
      __syncthreads();
      read_edges(corner);

      BitTile part;
      const bool needed = corner.row + own_.row < a_.count && corner.column + own_.column < b_.count;
      if (needed) part.accumulate(a_, corner.row + own_.row, b_, corner.column + own_.column, begin, end);
      __syncthreads();
      if (end - begin < steps_ && !join_others(part, sums_, tile, end - begin, steps_)) continue;
      if (needed) finish(part, corner, own_);
    }
  }

 private:
  __device__ __forceinline__ Corner corner_of(u64 tile) const {
    if constexpr (!Symmetric) return {u32(tile / across_ * kTile), u32(tile % across_ * kTile)};
    u64 row = sqrtf(2.0F * tile) + 1;
    while (row * (row + 1) / 2 > tile) --row;
    return {u32(row * kTile), u32((tile - row * (row + 1) / 2) * kTile)};
  }

  const Packed &a_, &b_;
  const Sums& sums_;
  u32 steps_, across_;
  u64 stretch_, stop_;
  Corner own_;
};

// Calls visit(row, column), within the tile, for this lane's pairs whose IoU reaches the threshold. The unrolled part
// only marks them, without a branch.
template <class Visit>
__device__ __forceinline__ void for_overlaps(const BitTile& part, Corner own, const u32 (&edge_areas)[2 * kTile],
                                             Threshold threshold, Visit visit) {
  u32 overlaps[2] = {};
  part.for_each([&](int i, u32 shared) {
    const u32 area = edge_areas[own.row + BitTile::row_of(i)];
    const u32 other_area = edge_areas[kTile + own.column + BitTile::column_of(i)];
    overlaps[i / 32] |= u32{threshold.reached(shared, area, other_area)} << i % 32;
  });
#pragma unroll
  for (u32 half = 0; half < 2; ++half) {
#pragma unroll 1
    for (u32 left = overlaps[half]; left != 0; left &= left - 1) {
      const u32 i = 32 * half + __ffs(left) - 1;
      visit(own.row + BitTile::row_of(i), own.column + BitTile::column_of(i));
    }
  }
}

}  // namespace shapejit
