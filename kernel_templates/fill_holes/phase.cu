// One phase of all masks, with a thread for each cell, and the labels in workspace. The plan repeats it for each round.
//
// Constants: T, kHeight, kWidth.
#include "shapejit/common/order.cuh"
#include "shapejit/fill_holes/phases.cuh"

using namespace shapejit;

__global__ void __launch_bounds__(kThreads)
    phase(const Masks out, const PackedCell* packed, const u32 max_area, const Labelling all, const i64 round) {
  const Grid grid = grid_of(out);
  const u32 jobs_per_mask = ceil_div<u32>(grid.cells, kThreads);
  wait_for_predecessor();
  admit_successor();

#pragma unroll 1
  for (u64 job = blockIdx.x; job < out.size(0) * jobs_per_mask; job += gridDim.x) {
    const u64 mask = job / jobs_per_mask;
    const u32 at = u32(job % jobs_per_mask) * kThreads + threadIdx.x;
    const Labelling own{all.cells + mask * grid.cells, all.labels + mask * grid.labels, all.foreground + mask};
    if (at < grid.cells) Phases(out, mask, packed, own, max_area).run(u32(round) / kPhases, u32(round) % kPhases, at);
  }
}
