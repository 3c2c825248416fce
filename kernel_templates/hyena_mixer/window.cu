// A filter of a few taps, all in registers. A warp takes 32 channels, a lane to each, and walks a segment of the
// sequence while its next stages arrive. Bound by memory.
//
// Constants: those of stage.cuh, kTaps and kStages.
#include "shapejit/hyena_mixer/stage.cuh"

using namespace shapejit;

constexpr int kReach = kTaps - 1;
using Columns = LaneColumns<kWindowSteps>;

// Fills in the values of u before the segment, and leaves the features at its start.
__device__ __forceinline__ void look_back(const Job& job, u32 channel, Features& features, float* u) {
  if (job.begin == 0) {
    features.start_at(job.row, 0);
#pragma unroll
    for (int i = 0; i < kReach; ++i) u[i] = job.row.u_before(i - kReach, channel);
    return;
  }
  const int first = job.begin - kReach;
  features.gate.start([&](int back) { return job.row.z_within(job.begin + back, features.gate.column); });
  features.key.start([&](int back) { return job.row.z_within(first + back, features.key.column); });
  features.value.start([&](int back) { return job.row.z_within(first + back, features.value.column); });
#pragma unroll
  for (int i = 0; i < kReach; ++i) u[i] = features.next_u(job.row, first + i);
}

__global__ void __launch_bounds__(32 * kWarps) window(const __grid_constant__ Mixer mixer, const Split split) {
  const Job job(mixer, split, split.segments);
  const u32 warp = threadIdx.x / 32, first_channel = (job.across * kWarps + warp) * kLaneChannels;
  const u32 channel = least(first_channel + threadIdx.x % 32, mixer.channels - 1);
  const bool is_own = channel == first_channel + threadIdx.x % 32;
  const auto stage = [&](int turn) { return Columns::Whole(warp * kStages + turn % kStages); };
  const auto fetch = [&](int turn) {
    stage(turn).fetch(job.row, job.begin + turn * kWindowSteps, job.end, 3 * first_channel);
  };
  wait_for_predecessor();
  admit_successor();
  if (first_channel >= mixer.channels) return;

#pragma unroll
  for (int turn = 0; turn < kStages - 1; ++turn) fetch(turn);
  Features features(job.row, channel);
  float taps[kTaps], u[kReach + kWindowSteps];
#pragma unroll
  for (int lag = 0; lag < kTaps; ++lag) taps[lag] = value_at<kFilterType>(mixer.filter, channel / mixer.group_dim, lag);
  taps[0] += value_at<kSkipType>(mixer.skip, channel);
  look_back(job, channel, features, u);

#pragma unroll 1
  for (int turn = 0, time = job.begin; time < job.end; ++turn, time += kWindowSteps) {
    fetch(turn + kStages - 1);
    await_stages<kStages - 1>();
    const Columns columns(stage(turn), job.row, time);
    Result* out = job.row.out_at(time, channel);
    const int count = is_own ? job.end - time : 0;
#pragma unroll
    for (int i = 0; i < kWindowSteps; ++i) {
      u[kReach + i] = columns.next_u(features, i);
      float sum = 0;
#pragma unroll
      for (int lag = kReach; lag >= 0; --lag) sum = fmaf(taps[lag], u[kReach + i - lag], sum);
      const Result result(columns.next_gate(features, i) * sum);
      if (i < count) out[i * out_stride(mixer)] = result;
    }
#pragma unroll
    for (int i = 0; i < kReach; ++i) u[i] = u[kWindowSteps + i];
    __syncwarp();
  }
}
