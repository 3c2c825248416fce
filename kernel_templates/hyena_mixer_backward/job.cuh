// A warp's share of a walk, and its stages in shared memory. A lane has a run of samples of one channel; or, for the
// tensor cores, four lanes have successive runs of two channels. Steps count back in time.
//
// Constants: those of row.cuh; kWanted, the gradients as bits; kInTime, the 1 or 4 lanes along time; kRun; kSpan, the
// channels in a stage; kOwnSums, if the walk computes the filter's sums, from kBack earlier samples; kWarpBytes;
// kStages; and kAligned, kAlignedGradOut and kAlignedGradZ, if their rows are contiguous and whole aligned chunks.
#pragma once

#include "shapejit/hyena_mixer_backward/strip.cuh"
#include "shapejit/hyena_mixer_backward/workspace.cuh"

namespace shapejit {

inline constexpr int kOwn = kInTime == 1 ? 1 : 2, kWarpChannels = 32 / kInTime * kOwn, kHalo = kWidth - 1;
inline constexpr bool kWantsFeatures = (kWanted & kThroughFeatures) != 0, kFetchesSums = kWantsFeatures && !kOwnSums;

// The warp's channels may start anywhere, and be fewer, so its stages have more.
inline constexpr bool kRagged = kSpan > kWarpChannels;

__device__ __forceinline__ constexpr bool wants(int gradient) { return (kWanted >> gradient & 1) != 0; }

// Of what a wanted gradient needs. A generic kernel wants them all, and the launch leaves some out.
__device__ __forceinline__ bool is_there(const void* data) { return kFeaturizerType != kAnyType || data != nullptr; }

using Runs = float[kOwn][kRun];

struct Job {
  __device__ __forceinline__ Job(const Mixer& of, const Backward& given, u32 segments)
      : mixer(of),
        backward(given),
        row(of, blockIdx.x / given.split.across / segments),
        workspace{of, given, row.index},
        segment(blockIdx.x / given.split.across % segments),
        warp(blockIdx.x % given.split.across * kWarps + threadIdx.x / 32),
        end(of.length - segment * given.split.length),
        begin(larger(end - given.split.length, 0)) {
    const u32 per_filter = ceil_div<u32>(of.group_dim, kWarpChannels), skipped = warp % per_filter * kWarpChannels;
    first_channel = kRagged ? warp / per_filter * of.group_dim + skipped : warp * kWarpChannels;
    count = least<int>(kRagged ? of.group_dim - skipped : of.channels - first_channel, kWarpChannels);
  }

  static __device__ __forceinline__ int place() { return threadIdx.x % 32 / kInTime * kOwn; }
  static __device__ __forceinline__ int first_step() { return threadIdx.x % kInTime * kRun; }

  // The warp's stages come first.
  static __device__ __forceinline__ char* shared() { return dynamic_shared<char>() + threadIdx.x / 32 * kWarpBytes; }

  __device__ __forceinline__ bool grouped() const { return kRecentType != kAbsent && is_grouped(mixer); }
  __device__ __forceinline__ u32 origin() const { return kRagged ? first_channel / 8 * 8 : first_channel; }
  __device__ __forceinline__ bool owns(int own) const { return place() + own < count; }

  // One that it does not own stands for the warp's last.
  __device__ __forceinline__ u32 channel(int own) const { return first_channel + least(place() + own, count - 1); }

  __device__ __forceinline__ void leave_term(int parameter, u32 item, u32 column, float term) const {
    const Sum& sum = backward.sums[parameter];
    if (wants(parameter) && sum.terms != nullptr)
      *term_at(sum, row.index * backward.split.segments + segment, item, column) = term;
  }

  const Mixer& mixer;
  const Backward& backward;
  const Row row;
  const Workspace workspace;
  const u32 segment, warp;
  const int end, begin;
  u32 first_channel;
  int count;
};

// The kStageSteps samples before some time. The gradient of z takes the place of z.
struct Stage {
  static constexpr int kSkew = kInTime == 1 ? 0 : kProductSkew, kRows = kStageSteps + kBack + kHalo;
  using OfZ = Strip<T, kRows, 3 * kSpan, kSkew>;
  using OfGradOut = Strip<T, kStageSteps, kSpan, kSkew>;
  using OfSums = Strip<float, kStageSteps, kSpan, kSkew>;
  static constexpr int kBytes = OfZ::kBytes + OfGradOut::kBytes + (kFetchesSums ? OfSums::kBytes : 0);
  static_assert(kRows <= 32 && kStages * kBytes <= kWarpBytes);

  __device__ __forceinline__ Stage(const Job& of, int index, int before)
      : job(of),
        top(before),
        z{Job::shared() + index * kBytes},
        grad_out{z.base + OfZ::kBytes},
        sums{grad_out.base + OfGradOut::kBytes} {}

  // As one group of copies.
  __device__ __forceinline__ void fetch() const {
    if (top > job.begin) {
      z.template fetch<kAligned>(patch_of(job.mixer.z, 3));
      grad_out.template fetch<kAlignedGradOut>(patch_of(job.backward.grad_out, 1));
      if (kFetchesSums && top <= job.end && is_there(job.mixer.out.data))
        sums.template fetch<true>(patch_of(job.mixer.out, 1));
    }
    close_copy_group();
  }

  // Another rank's rows are exact in T.
  __device__ __forceinline__ void add_earlier_rows() const {
#pragma unroll 1
    for (int i = threadIdx.x % 32; i < kHalo * 3 * kSpan; i += 32) {
      const int age = i / (3 * kSpan), across = i % (3 * kSpan);
      const u32 column = 3 * job.origin() + across;
      if (top + age < kRows && column < 3 * job.mixer.channels)
        *z.at(0, top + age, across) = T(job.row.z_before(-1 - age, column));
    }
    __syncwarp();
  }

  __device__ __forceinline__ void store() const {
    Patch patch = patch_of(job.backward.grad_z, 3);
    patch.first = kRagged ? 3 * job.first_channel : 0;
    patch.last = 3 * (job.first_channel + job.count);
    z.template store<(kAlignedGradZ && !kRagged), kStageSteps>(patch);
  }

  const Job& job;
  const int top;
  const OfZ z;
  const OfGradOut grad_out;
  const OfSums sums;

 private:
  __device__ __forceinline__ Patch patch_of(const Strided& array, u32 each) const {
    return {array, job.row, top, job.mixer.length, each * job.origin(), 0, each * job.mixer.channels};
  }
};

}  // namespace shapejit
