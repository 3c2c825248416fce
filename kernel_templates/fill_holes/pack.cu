// Reads the masks once: packs them into cells, and copies them to `out` unless that is where they are.
//
// A thread takes a tile in each of two cells, so no bits cross lanes. Bound by memory bandwidth.
//
// Constants: T, kHeight, kWidth; kAligned: whether each row of a tile is one aligned access, in both stacks.
#include "shapejit/common/order.cuh"
#include "shapejit/common/pack.cuh"
#include "shapejit/fill_holes/masks.cuh"

using namespace shapejit;

using Row = Line<T, kAligned>;
using Pixels = Pack<T, kTileColumns>;

// Empty if it is below the mask.
__device__ __forceinline__ Row row_of(const Masks& masks, u64 mask, u32 y) {
  const bool exists = y < masks.size(1);
  return {masks.at(mask, exists ? y : 0, 0), masks.stride(2), exists ? int(masks.size(2)) : 0};
}

// The top row's nibbles of a tile.
__device__ __forceinline__ u32 nibbles_of(const Pixels& pixels, const Row& row, int x) {
  u32 nibbles = 0;
#pragma unroll
  for (int i = 0; i < int{kTileColumns}; ++i) {
    if (row.has(kAligned ? x : x + i)) nibbles |= (u32{pixels[i] <= 0} | u32{pixels[i] > 0} << 8) << i;
  }
  return nibbles;
}

__global__ void __launch_bounds__(kThreads) pack(const Masks out, const Masks in, PackedCell* packed) {
  constexpr u32 kCellsAtOnce = kThreads / kTiles, kTurns = kPackedCells / kCellsAtOnce;
  const Grid grid = grid_of(in);
  const u32 jobs_per_mask = ceil_div(grid.cells, kPackedCells), tile = threadIdx.x % kTiles;
  wait_for_predecessor();
  admit_successor();

#pragma unroll 1
  for (u64 job = blockIdx.x; job < in.size(0) * jobs_per_mask; job += gridDim.x) {
    const u64 mask = job / jobs_per_mask;
    const auto cell_of = [&](u32 turn) {
      return u32(job % jobs_per_mask) * kPackedCells + turn * kCellsAtOnce + threadIdx.x / kTiles;
    };
    const auto x_of = [&](u32 turn) { return int(cell_of(turn) % grid.across * kCellColumns + tile * kTileColumns); };
    const auto y_of = [&](u32 turn) { return cell_of(turn) / grid.across * 2; };

    Pixels pixels[kTurns][2];
#pragma unroll
    for (u32 turn = 0; turn < kTurns; ++turn) {
#pragma unroll
      for (u32 row = 0; row < 2; ++row)
        pixels[turn][row] = row_of(in, mask, y_of(turn) + row).load<kTileColumns>(x_of(turn));
    }
#pragma unroll
    for (u32 turn = 0; turn < kTurns; ++turn) {
      u32 nibbles = 0;
#pragma unroll
      for (u32 row = 0; row < 2; ++row) {
        const Row to = row_of(out, mask, y_of(turn) + row);
        if (out.view.data != in.view.data) to.store(x_of(turn), pixels[turn][row]);
        nibbles |= nibbles_of(pixels[turn][row], to, x_of(turn)) << row * kTileColumns;
      }
      if (cell_of(turn) < grid.cells) packed[mask * grid.cells + cell_of(turn)].tile[tile] = nibbles;
    }
  }
}
