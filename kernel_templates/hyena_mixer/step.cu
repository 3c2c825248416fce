// One token, with the state updated in place. kLanes lanes share a channel's taps or modes, and each repeats its
// featurizer, so that all loads are under way at once. Bound by their latency.
//
// Constants: those of row.cuh; kModal; kLanes; kEach, the taps or modes that a lane takes in one round; and kDense, if
// all is contiguous within a batch row, with kChannels, kGroupDim, kTaps and kTapStride.
#include "shapejit/hyena_mixer/row.cuh"

using namespace shapejit;

// With its sizes and strides known, most of the kernel's instructions fold away.
__device__ __forceinline__ Mixer as_planned(Mixer mixer) {
  const auto lay_out = [](Strided& array, int axis, int stride) {
    array.stride[axis] = stride;
    array.stride[axis + 1] = 1;
  };
  if (kDense) {
    mixer.channels = kChannels;
    mixer.group_dim = kGroupDim;
    mixer.taps = kTaps;
    mixer.z.stride[2] = mixer.out.stride[2] = mixer.skip.stride[0] = mixer.bias.stride[0] = 1;
    lay_out(mixer.featurizer, 0, kWidth);
    lay_out(mixer.filter, 0, kTaps);
    lay_out(mixer.residues, 0, kTaps);
    lay_out(mixer.before.recent, 1, kWidth - 1);
    lay_out(mixer.before.inner, 1, kTaps - (kModal ? 0 : 1));
    mixer.filter.stride[1] = kTapStride;
    mixer.before.recent.element = element_in<kRecentType>(mixer.before.recent);
  }
  mixer.length = 1;
  mixer.after = mixer.before;
  mixer.poison = nullptr;
  return mixer;
}

// A lane's share of one round. Past the end it has copies of the last.
struct Share {
  __device__ __forceinline__ Share(const Row& row, u32 channel, int first, int depth) {
    const Mixer& mixer = row.mixer;
    const u32 filter = channel / mixer.group_dim;
#pragma unroll
    for (int i = 0; i < kEach && depth > 0; ++i) {
      const int at = least(first + i * kLanes, depth - 1);
      state[i] = value_at<kInnerType>(mixer.before.inner, row.index, channel, at);
      weight[i] =
          kModal ? value_at<kF32>(mixer.residues, filter, at) : value_at<kFilterType>(mixer.filter, filter, depth - at);
      if (kModal) log_pole[i] = value_at<kF32>(mixer.filter, filter, at);
    }
  }

  float state[kEach] = {}, weight[kEach] = {}, log_pole[kEach] = {};
};

__global__ void __launch_bounds__(kStepThreads) step(const __grid_constant__ Mixer given) {
  const Mixer mixer = as_planned(given);
  const u32 across = ceil_div<u32>(mixer.channels, kStepThreads / kLanes);
  const Row row(mixer, blockIdx.x / across, 0);
  const u32 wanted = (blockIdx.x % across * kStepThreads + threadIdx.x) / kLanes,
            channel = least(wanted, mixer.channels - 1);
  const int lane = threadIdx.x % kLanes, depth = mixer.taps - (kModal ? 0 : 1);
  const auto keep = [&](int at, float value) {
    store_at<kInnerType>(mixer.after.inner, row.index, channel, at, value);
  };
  admit_successor();
  wait_for_predecessor();

  Share share(row, channel, lane, depth);
  Features features(row, channel);
  features.start_at(row, 0);
  const float newest = value_at<kSkipType>(mixer.skip, channel) +
                       (kModal ? 0 : value_at<kFilterType>(mixer.filter, channel / mixer.group_dim, 0));
  const float gate = features.gate.next(row.z_within(0, features.gate.column)), u = features.next_u(row, 0);

  float sum = 0;
#pragma unroll 1
  for (int round = 0; round < depth; round += kLanes * kEach) {
    if (round > 0) share = Share(row, channel, round + lane, depth);
    __syncwarp();  // a value moves to where another lane has read
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const int at = round + lane + i * kLanes;
      if (at >= depth || channel != wanted) continue;
      // The pole itself would round a slow decay away.
      const float value = kModal ? share.state[i] + fmaf(expm1f(share.log_pole[i]), share.state[i], u) : share.state[i];
      sum = fmaf(share.weight[i], value, sum);
      if (kModal || at > 0) keep(kModal ? at : at - 1, value);
    }
  }
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2) sum += __shfl_xor_sync(~0U, sum, distance);
  __syncwarp();
  if (lane != 0 || channel != wanted) return;
  *row.out_at(0, channel) = Result((kUngated ? 1 : row.keeps(0) ? gate : 0) * fmaf(newest, u, sum));
  if (!kModal && depth > 0) keep(depth - 1, u);
  features.leave_state(row);
}
