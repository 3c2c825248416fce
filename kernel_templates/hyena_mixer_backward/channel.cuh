// One channel's featurizer, gates and skip, forward and back, for a lane's run of samples.
//
// Constants: those of job.cuh.
#pragma once

#include "shapejit/common/pack.cuh"
#include "shapejit/hyena_mixer_backward/job.cuh"

namespace shapejit {

// Two neighbouring channels of 16 bits are whole words.
inline constexpr bool kInPairs = kOwn == 2 && !kRagged;

// Otherwise whatever is not a sample of the job's is zero by itself.
inline constexpr bool kSelects = kMasked || kBiasType != kAbsent || kRecentType != kAbsent || kRagged;

// A lane's run in a stage.
struct Run {
  __device__ __forceinline__ Run(const Stage& of, int first, u32 kept_in_stage)
      : stage(of),
        step(first),
        top(of.top - first),
        column(of.job.first_channel - of.job.origin() + Job::place()),
        kept(kept_in_stage >> first),
        live(top >= 32 ? kept : kept & ((1U << larger(top, 0)) - 1)) {}

  __device__ __forceinline__ int time(int i) const { return top - 1 - i; }

  // Element `across` of the lane's own in a row of a strip with `each` for a channel.
  template <class Rows>
  __device__ __forceinline__ float read(const Rows& strip, int each, int i, int across) const {
    const auto* own = strip.at(step, i, each * column);
    if constexpr (kInPairs) return in_pairs(own, across);
    return float(own[across]);
  }

  const Stage& stage;
  const int step, top, column;
  const u32 kept, live;  // a bit for each step that is no padding; and also not before the chunk

 private:
  template <class Element>
  static __device__ __forceinline__ float in_pairs(const Element* row, int across) {
    const Pack<Element, 2> pair = reinterpret_cast<const Pack<Element, 2>*>(row)[across / 2];
    return pair[across % 2];
  }
};

// What the compiler does not need of it costs nothing.
struct Samples {
  __device__ __forceinline__ float if_live(int i, float value) const {
    return !kSelects || (live >> i & 1) != 0 ? value : 0;
  }

  __device__ __forceinline__ float u(int i) const { return features[kKey][i] * features[kValue][i]; }
  __device__ __forceinline__ float dy(int i) const { return if_live(i, grad_out[i] * features[kGate][i]); }

  u32 live;
  float z[3][kRun + kBack + kHalo], features[3][kRun + kBack], grad_out[kRun];
};

class Channel {
 public:
  // Its features' gradients, after those of the kHalo steps before the run.
  using Gradients = float[3][kHalo + kRun];

  // A failed group's poison spoils every result through the bias.
  __device__ __forceinline__ void start(const Job& job, int own) {
    const u32 channel = job.channel(own);
    skip = value_at<kSkipType>(job.mixer.skip, channel);
#pragma unroll
    for (int which = 0; which < 3; ++which) {
      bias_[which] = value_at<kBiasType>(job.mixer.bias, 3 * channel + which);
      if (job.grouped()) bias_[which] += poison_of(job.mixer);
#pragma unroll
      for (int lag = 0; lag < kWidth; ++lag) {
        const int tap = job.row.width() - 1 - lag;
        taps_[which][lag] = tap >= 0 ? value_at<kFeaturizerType>(job.mixer.featurizer, 3 * channel + which, tap) : 0;
      }
    }
  }

  __device__ __forceinline__ Samples read(const Run& run, int own) const {
    Samples samples;
    samples.live = !kRagged || run.stage.job.owns(own) ? run.live : 0;
#pragma unroll
    for (int which = 0; which < 3; ++which) {
#pragma unroll
      for (int i = 0; i < kRun + kBack + kHalo; ++i)
        samples.z[which][i] = unless_padding(run.kept, i, run.read(run.stage.z, 3, i, 3 * own + which));
#pragma unroll
      for (int i = 0; i < kRun + kBack; ++i) {
        float sum = bias_[which];
#pragma unroll
        for (int lag = kHalo; lag >= 0; --lag) sum = fmaf(taps_[which][lag], samples.z[which][i + lag], sum);
        samples.features[which][i] = which == kGate ? sum : samples.if_live(i, sum);
      }
    }
#pragma unroll
    for (int i = 0; i < kRun; ++i) samples.grad_out[i] = run.read(run.stage.grad_out, 1, i, own);
    return samples;
  }

  __device__ __forceinline__ void add_to_skip(const float (&u)[kRun], const float (&dy)[kRun]) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) of_skip_ = fmaf(u[i], dy[i], of_skip_);
  }

  // `sums` are with the skip, and `du` is without.
  __device__ __forceinline__ void differentiate(const Samples& samples, const float (&sums)[kRun],
                                                const float (&du)[kRun], Gradients& gradients) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const float whole = kSkipType == kAbsent ? du[i] : fmaf(skip, samples.dy(i), du[i]);
      gradients[kGate][kHalo + i] = samples.if_live(i, samples.grad_out[i] * sums[i]);
      gradients[kKey][kHalo + i] = whole * samples.features[kValue][i];
      gradients[kValue][kHalo + i] = whole * samples.features[kKey][i];
#pragma unroll
      for (int which = 0; which < 3; ++which) {
        of_bias_[which] += gradients[which][kHalo + i];
#pragma unroll
        for (int lag = 0; lag < kWidth; ++lag)
          of_taps_[which][lag] = fmaf(gradients[which][kHalo + i], samples.z[which][i + lag], of_taps_[which][lag]);
      }
    }
  }

  // Fills in those of the steps before the run, from the previous lane or the previous block.
  __device__ __forceinline__ void join(Gradients& gradients) {
    const int place = threadIdx.x % kInTime;
#pragma unroll
    for (int i = 0; i < 3 * kHalo; ++i) {
      float& last = last_[i % 3][i / 3];
      const float own = gradients[i % 3][kRun + i / 3], sent = place == kInTime - 1 ? last : own;
      gradients[i % 3][i / 3] = kInTime == 1 ? sent : __shfl_sync(~0U, sent, (place + kInTime - 1) % kInTime, kInTime);
      last = own;
    }
  }

  __device__ __forceinline__ float of_z(const Gradients& gradients, int which, int i) const {
    float sum = taps_[which][0] * gradients[which][kHalo + i];
#pragma unroll
    for (int lag = 1; lag < kWidth; ++lag) sum = fmaf(taps_[which][lag], gradients[which][kHalo + i - lag], sum);
    return sum;
  }

  __device__ __forceinline__ void leave_terms(const Job& job, int own) const {
    const auto leave = [&](int parameter, int item, u32 column, float term) {
      if (!wants(parameter)) return;
#pragma unroll
      for (int distance = 1; distance < kInTime; distance *= 2) term += __shfl_xor_sync(~0U, term, distance);
      if (job.owns(own) && Job::first_step() == 0 && item >= 0) job.leave_term(parameter, item, column, term);
    };
    leave(kOfSkip, 0, job.channel(own), of_skip_);
#pragma unroll
    for (int which = 0; which < 3; ++which) {
      const u32 column = 3 * job.channel(own) + which;
      leave(kOfBias, 0, column, of_bias_[which]);
#pragma unroll
      for (int lag = 0; lag < kWidth; ++lag)
        leave(kOfFeaturizer, job.row.width() - 1 - lag, column, of_taps_[which][lag]);
    }
  }

  float skip;

 private:
  float taps_[3][kWidth], bias_[3];  // by lag
  float of_taps_[3][kWidth] = {}, of_bias_[3] = {}, of_skip_ = 0;
  float last_[3][kWidth] = {};
};

}  // namespace shapejit
