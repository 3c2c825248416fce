// Counts the pixels that every mask of `a` shares with every mask of `b`, as a product of binary matrices. With
// kSuppress the two are one stack, only the tiles on and below the diagonal are needed, and the result is the list of
// suppressed objects. Otherwise it is the matrix of IoUs, out [N, 1, M].
//
// The steps of all tiles lie end to end, and each block takes an equal stretch. Blocks that share a tile add to its
// sums in workspace, and whichever comes last finishes it, so none ever waits. Without that workspace the stretches are
// whole tiles. Bound by the tensor cores, whatever the masks look like. There is nothing to do if `screen` decided all.
//
// Constants: kPixels, kWidth, kSuppress.
#include "shapejit/common/order.cuh"
#include "shapejit/masks/bit_tile.cuh"

using namespace shapejit;

constexpr int kWarpsAcross = kTile / BitTile::kColumns;
static_assert(kTile / BitTile::kRows * kWarpsAcross * 32 == kThreads && 2 * kTile == kThreads);

// The first row and column of a tile, or of a warp's part of one.
struct Corner {
  u32 row, column;
};

// The tile's rows, then its columns.
struct Edges {
  u32 area[2 * kTile];
  i64 last_occluded[2 * kTile];
};

__device__ __forceinline__ Corner corner_of(u64 tile, u32 tiles_across) {
  if constexpr (!kSuppress) return {u32(tile / tiles_across * kTile), u32(tile % tiles_across * kTile)};
  u64 row = sqrtf(2.0F * tile) + 1;
  while (row * (row + 1) / 2 > tile) --row;
  return {u32(row * kTile), u32((tile - row * (row + 1) / 2) * kTile)};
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

__device__ __forceinline__ void read_edges(Edges& edges, const Packed& a, const Packed& b, const Objects& objects,
                                           Corner corner) {
  const bool of_a = threadIdx.x < kTile;
  const u32 mask = (of_a ? corner.row : corner.column) + threadIdx.x % kTile;
  const bool exists = mask < (of_a ? a.count : b.count);
  // An object that does not exist was never occluded, and so suppresses none.
  if (kSuppress) edges.last_occluded[threadIdx.x] = exists ? last_occluded(objects, mask) : -1;
  edges.area[threadIdx.x] = !exists ? 0 : of_a ? a.whole_area(mask) : b.whole_area(mask);
}

// The unrolled part only marks the pairs that overlap, without a branch. A loop then sees to those.
__device__ __forceinline__ void judge(const BitTile& part, const Objects& objects, const Edges& edges, Corner corner,
                                      Corner own, u32 count) {
  const Threshold threshold(objects.threshold);
  u32 overlaps[2] = {};
  part.for_each([&](int i, u32 shared) {
    const u32 area = edges.area[own.row + BitTile::row_of(i)];
    const u32 other_area = edges.area[kTile + own.column + BitTile::column_of(i)];
    overlaps[i / 32] |= u32{threshold.reached(shared, area, other_area)} << i % 32;
  });
#pragma unroll
  for (u32 half = 0; half < 2; ++half) {
#pragma unroll 1
    for (u32 left = overlaps[half]; left != 0; left &= left - 1) {
      const u32 i = 32 * half + __ffs(left) - 1;
      const u32 row = own.row + BitTile::row_of(i);
      const u32 column = own.column + BitTile::column_of(i);
      const i64 of_row = edges.last_occluded[row];
      const i64 of_column = edges.last_occluded[kTile + column];
      // At most one of the two yields.
      const bool row_yields = yields(objects, of_row, of_column);
      const u32 loser = row_yields ? corner.row + row : corner.column + column;
      if ((row_yields | yields(objects, of_column, of_row)) & (loser < count))
        entry<bool>(objects.suppressed, loser) = true;
    }
  }
}

__device__ __forceinline__ void store_ious(const abi::View& out, const BitTile& part, const Edges& edges, Corner corner,
                                           Corner own, u32 rows, u32 columns) {
  part.for_each([&](int i, u32 shared) {
    const u32 row = own.row + BitTile::row_of(i);
    const u32 column = own.column + BitTile::column_of(i);
    if (corner.row + row >= rows || corner.column + column >= columns) return;
    static_cast<float*>(out.data)[(corner.row + row) * out.stride[0] + (corner.column + column) * out.stride[2]] =
        iou(shared, edges.area[row], edges.area[kTile + column]);
  });
}

__global__ void __launch_bounds__(kThreads, 1) pairs(const abi::View out, const Packed a, const Packed b,
                                                     const Sums sums, const __grid_constant__ Objects objects) {
  __shared__ Edges edges;
  const u32 steps = a.step_count();
  const u64 down = ceil_div<u32>(a.count, kTile);
  const u32 across = ceil_div<u32>(b.count, kTile);
  const u64 tiles = kSuppress ? down * (down + 1) / 2 : down * across;
  const u64 stretch =
      sums.tiles != 0 ? ceil_div<u64>(tiles * steps, gridDim.x) : ceil_div<u64>(tiles, gridDim.x) * steps;
  const u64 stop = least((blockIdx.x + 1) * stretch, tiles * steps);
  const Corner own{threadIdx.x / 32 / kWarpsAcross * BitTile::kRows,
                   threadIdx.x / 32 % kWarpsAcross * BitTile::kColumns};

  wait_for_predecessor();
  admit_successor();
  if (kSuppress && objects.undecided != nullptr && *objects.undecided == 0) return;
#pragma unroll 1
  for (u64 at = blockIdx.x * stretch; at < stop; at = (at / steps + 1) * steps) {
    const u64 tile = at / steps;
    const u32 begin = at % steps;
    const u32 end = least<u64>(steps, stop - tile * steps);
    const Corner corner = corner_of(tile, across);
    __syncthreads();
    read_edges(edges, a, b, objects, corner);

    BitTile part;
    const bool needed = corner.row + own.row < a.count && corner.column + own.column < b.count;
    if (needed) part.accumulate(a, corner.row + own.row, b, corner.column + own.column, begin, end);
    __syncthreads();
    if (end - begin < steps && !join_others(part, sums, tile, end - begin, steps)) continue;
    if (!needed) continue;

    if constexpr (kSuppress) {
      judge(part, objects, edges, corner, own, a.count);
    } else {
      store_ious(out, part, edges, corner, own, a.count, b.count);
    }
  }
}
