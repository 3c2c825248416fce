// Turns what each segment adds to a mode into the Carry that the segment before it starts from, in place. A thread has
// one mode of one channel. Bound by latency.
#include "shapejit/common/order.cuh"
#include "shapejit/hyena_mixer/cell.cuh"
#include "shapejit/hyena_mixer_backward/modes.cuh"

using namespace shapejit;

constexpr int kInFlight = 8;

__global__ void __launch_bounds__(kFlatThreads)
    carry(const __grid_constant__ Mixer mixer, const __grid_constant__ Backward backward) {
  const Cell cell(u64{blockIdx.x} * kFlatThreads + threadIdx.x, mixer.channels, mixer.taps);
  const Workspace workspace{mixer, backward, cell.batch_row};
  const auto slot = [&](u32 index) -> Carry& { return workspace.carry(index, cell.age, cell.column); };
  const u32 segments = backward.split.segments;
  wait_for_predecessor();
  admit_successor();
  if (workspace.row >= mixer.batch * mixer.chunks) return;

  const Leap leap(log_pole_at(mixer, cell.age, cell.column), backward.split.length);
  WideCarry carried;
  if (is_grouped(mixer)) carried.add(slot(0));
#pragma unroll 1
  for (u32 first = 1; first < segments; first += kInFlight) {
    Carry added[kInFlight];
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) added[i] = slot(least(first + i, segments - 1));
#pragma unroll
    for (u32 i = 0; i < kInFlight && first + i < segments; ++i) {
      carried.move(leap);
      carried.add(added[i]);
      slot(first + i) = carried.rounded();
    }
  }
}
