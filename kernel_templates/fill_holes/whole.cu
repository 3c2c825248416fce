// All phases of a mask in one block, with its cells and labels in shared memory. Bound by latency.
//
// Constants: T, kHeight, kWidth, kBlock.
#include "shapejit/common/order.cuh"
#include "shapejit/fill_holes/phases.cuh"

using namespace shapejit;

__global__ void __launch_bounds__(kBlock) whole(const Masks out, const PackedCell* packed, const u32 max_area) {
  constexpr Grid kGrid = abi::holes::grid_of(kHeight, kWidth);
  Cell* cells = dynamic_shared<Cell>();
  u32* labels = reinterpret_cast<u32*>(cells + kGrid.cells);
  wait_for_predecessor();
  admit_successor();

#pragma unroll 1
  for (i64 mask = blockIdx.x; mask < out.size(0); mask += gridDim.x) {
    const Phases phases(out, mask, packed, {cells, labels, labels + kGrid.labels}, max_area);
#pragma unroll 1
    for (u32 side = 0; side < kSides; ++side) {
#pragma unroll
      for (u32 phase = 0; phase < kPhases; ++phase) {
#pragma unroll 1
        for (u32 at = threadIdx.x; at < kGrid.cells; at += kBlock) phases.run(side, phase, at);
        __syncthreads();
      }
    }
  }
}
