// Moves the state of a filter with taps past the call's samples, in place, once nothing else reads it. A warp takes a
// channel, and goes from its oldest value to its newest. Bound by latency.
//
// Constants: those of row.cuh.
#include "shapejit/hyena_mixer/row.cuh"

using namespace shapejit;

__global__ void __launch_bounds__(32 * kWarps) advance(const __grid_constant__ Mixer mixer, const u32 across) {
  const Row row(mixer, blockIdx.x / across);
  const u32 channel = blockIdx.x % across * kWarps + threadIdx.x / 32;
  const int lane = threadIdx.x % 32, depth = mixer.taps - 1;
  wait_for_predecessor();
  admit_successor();
  if (channel >= mixer.channels) return;

  Features features(row, channel);
#pragma unroll 1
  for (int first = 0; first < depth; first += 32) {
    const int age = least(first + lane, depth - 1), time = mixer.length - depth + age;
    const float u = time < 0 ? row.u_before(time, channel) : features.u_at(row, time);
    __syncwarp();
    if (age == first + lane) store_at<kInnerType>(mixer.after.inner, row.index, channel, age, u);
  }
  features.start_at(row, mixer.length);
  __syncwarp();
  if (lane == 0) features.leave_state(row);
}
