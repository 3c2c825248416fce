// A filter of any length, in f32. A warp makes 32 samples of 32 channels, a lane to each channel. It walks over all the
// stages that the filter reaches, and adds each one's product with 63 of the taps. Bound by arithmetic.
//
// Constants: those of stage.cuh.
#include "shapejit/hyena_mixer/stage.cuh"

using namespace shapejit;

constexpr int kSteps = kDirectSteps;
using Columns = LaneColumns<kSteps>;

class Sums {
 public:
  // `lag` is from the start of the first stage to that of the results.
  __device__ __forceinline__ Sums(const Mixer& mixer, u32 channel, int lag)
      : mixer_(mixer), filter_(channel / mixer.group_dim), lag_(lag) {
#pragma unroll
    for (int i = 0; i < kSteps; ++i) taps_[i] = tap_at(mixer_, filter_, lag_ + i);
  }

  __device__ __forceinline__ void add_stage(const float (&u)[kSteps]) {
    lag_ -= kSteps;
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      taps_[kSteps + i] = taps_[i];
      taps_[i] = tap_at(mixer_, filter_, lag_ + i);
    }
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      float sum = 0;
#pragma unroll
      for (int j = 0; j < kSteps; ++j) sum = fmaf(taps_[kSteps + i - j], u[j], sum);
      of_sample[i] += sum;
    }
  }

  float of_sample[kSteps] = {};

 private:
  const Mixer& mixer_;
  const u32 filter_;
  int lag_;
  float taps_[2 * kSteps];
};

__global__ void __launch_bounds__(32 * kWarps) direct(const __grid_constant__ Mixer mixer, const Split split) {
  const Job job(mixer, split, split.segments);
  const u32 warp = threadIdx.x / 32, first_channel = (job.across * kWarps + warp) * kLaneChannels;
  const u32 channel = least(first_channel + threadIdx.x % 32, mixer.channels - 1);
  const Columns::Whole stage(warp);
  wait_for_predecessor();
  admit_successor();
  if (first_channel >= mixer.channels) return;

  const int reached = job.begin - ceil_div(mixer.taps - 1, kSteps) * kSteps;
  const int first = is_given<kInnerType>(mixer.before.inner) ? reached : larger(reached, 0);
  stage.fetch(job.row, larger(first, 0), job.end, 3 * first_channel);
  Features features(job.row, channel);
  features.start_at(job.row, larger(first, 0));
  Sums sums(mixer, channel, job.begin - first);
  float u[kSteps];
#pragma unroll 1
  for (int time = first; time <= job.begin; time += kSteps) {
    if (time < 0) {
#pragma unroll
      for (int i = 0; i < kSteps; ++i) u[i] = job.row.u_before(time + i, channel);
    } else {
      await_stages<0>();
      const Columns columns(stage, job.row, time);
#pragma unroll
      for (int i = 0; i < kSteps; ++i) u[i] = columns.next_u(features, i);
      __syncwarp();
      stage.fetch(job.row, time + kSteps, job.end, 3 * first_channel);
    }
    sums.add_stage(u);
  }

  const Columns columns(stage, job.row, job.begin);
  const float skip = value_at<kSkipType>(mixer.skip, channel);
  const int count = channel == first_channel + threadIdx.x % 32 ? job.end - job.begin : 0;
  Result* out = job.row.out_at(job.begin, channel);
  features.gate.start_at(job.row, job.begin);
#pragma unroll
  for (int i = 0; i < kSteps; ++i) {
    const Result result(columns.next_gate(features, i) * fmaf(skip, u[i], sums.of_sample[i]));
    if (i < count) out[i * out_stride(mixer)] = result;
  }
}
