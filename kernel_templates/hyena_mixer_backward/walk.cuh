// A warp walks back over a segment while its next stages arrive. It recomputes u and dy, has a filter turn them into du
// and the terms of its own gradient, and goes on to those of z and the other parameters. The last rows of the gradient
// of z lack what the next segment adds, which seams.cu supplies.
//
// A filter has:
//   Filter(job)
//   kLead, the samples after the segment that it needs; if there are any, look(dy), which takes a block of them
//   apply(run, u, dy, du), for a block of the segment
//   sums(u, skip, results), with kOwnSums
//   finish()
//
// Constants: those of job.cuh.
#pragma once

#include "shapejit/hyena_mixer_backward/channel.cuh"

namespace shapejit {

template <class Filter>
class Walk {
 public:
  static __device__ __forceinline__ void run(const Mixer& mixer, const Backward& backward, u32 segments) {
    const Job job(mixer, backward, segments);
    wait_for_predecessor();
    admit_successor();
    if (job.first_channel >= mixer.channels) return;

    const int reached = job.end + ceil_div(Filter::kLead, kStageSteps) * kStageSteps;
    int top = job.grouped() ? reached : least(reached, mixer.length);
#pragma unroll 1
    for (int index = 0; index < kStages - 1; ++index) Stage(job, index, top - index * kStageSteps).fetch();
    Walk walk(job, top);
    if constexpr (Filter::kLead > 0) walk.template down_to<true>(job.end);
    walk.template down_to<false>(job.begin);
    walk.filter_.finish();
#pragma unroll
    for (int own = 0; own < kOwn; ++own) walk.channels_[own].leave_terms(job, own);
  }

 private:
  __device__ __forceinline__ Walk(const Job& job, int top) : job_(job), filter_(job), top_(top) {
#pragma unroll
    for (int own = 0; own < kOwn; ++own) channels_[own].start(job, own);
  }

  __device__ __forceinline__ bool makes_z() const { return wants(kOfZ) && is_there(job_.backward.grad_z.data); }

  template <bool Leads>
  __device__ __forceinline__ void down_to(int time) {
#pragma unroll 1
    for (; top_ > time; index_ = index_ + 1 < kStages ? index_ + 1 : 0, top_ -= kStageSteps) {
      Stage(job_, index_ > 0 ? index_ - 1 : kStages - 1, top_ - (kStages - 1) * kStageSteps).fetch();
      const u32 kept =
          kMasked ? __ballot_sync(~0U, job_.row.keeps(top_ - 1 - static_cast<int>(threadIdx.x % 32))) : ~0U;
      await_copy_groups<kStages - 1>();
      __syncwarp();
      take<Leads>(Stage(job_, index_, top_), kept);
      __syncwarp();
    }
  }

  template <bool Leads>
  __device__ __forceinline__ void take(const Stage& stage, u32 kept) {
    if (job_.grouped() && stage.top < Stage::kRows) stage.add_earlier_rows();
#pragma unroll 1
    for (int step = 0; step < kStageSteps; step += kInTime * kRun) {
      const Run run(stage, step + Job::first_step(), kept);
      if constexpr (Leads) {
        look(run);
      } else {
        differentiate(run);
      }
    }
    if (Leads || !makes_z()) return;
    __syncwarp();
    stage.store();
  }

  __device__ __forceinline__ void look(const Run& run) {
    Runs dy;
#pragma unroll
    for (int own = 0; own < kOwn; ++own) {
      const Samples samples = channels_[own].read(run, own);
#pragma unroll
      for (int i = 0; i < kRun; ++i) dy[own][i] = samples.dy(i);
      if (!job_.grouped() || run.stage.top <= job_.mixer.length) continue;
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        const int age = run.time(i) - job_.mixer.length;
        dy[own][i] = float_if(job_.owns(own) && age < job_.workspace.later_samples(),
                              job_.workspace.later(age, job_.channel(own)));
      }
    }
    filter_.look(dy);
  }

  // The samples are read twice, which the compiler undoes unless the filter has a barrier. That of the tensor cores has
  // no registers to keep them in.
  __device__ __forceinline__ void differentiate(const Run& run) {
    Runs u, dy, du;
#pragma unroll
    for (int own = 0; own < kOwn; ++own) {
      const Samples samples = channels_[own].read(run, own);
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        u[own][i] = samples.u(i);
        dy[own][i] = samples.dy(i);
      }
      channels_[own].add_to_skip(u[own], dy[own]);
    }
    filter_.apply(run, u, dy, du);
    if constexpr (kWantsFeatures) {
      Channel::Gradients gradients[kOwn];
#pragma unroll
      for (int own = 0; own < kOwn; ++own) {
        const Samples samples = channels_[own].read(run, own);
        float sums[kRun];
        find_sums(run, own, samples, sums);
        channels_[own].differentiate(samples, sums, du[own], gradients[own]);
      }
      if (makes_z()) replace_z(run, gradients);
    }
  }

  __device__ __forceinline__ void find_sums(const Run& run, int own, const Samples& samples,
                                            float (&sums)[kRun]) const {
    if constexpr (kOwnSums) {
      float u[kRun + kBack];
#pragma unroll
      for (int i = 0; i < kRun + kBack; ++i) u[i] = samples.u(i);
      if (job_.grouped() && run.top < kRun + kBack) {
#pragma unroll
        for (int i = 0; i < kRun + kBack; ++i) {
          if (run.time(i) < 0) u[i] = job_.row.u_before(run.time(i), job_.channel(own));
        }
      }
      filter_.sums(u, channels_[own].skip, sums);
    } else {
#pragma unroll
      for (int i = 0; i < kRun; ++i) sums[i] = run.read(run.stage.sums, 1, i, own);
    }
  }

  __device__ __forceinline__ void replace_z(const Run& run, Channel::Gradients (&gradients)[kOwn]) {
#pragma unroll
    for (int own = 0; own < kOwn; ++own) channels_[own].join(gradients[own]);
    if (kInTime > 1) __syncwarp();
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const auto result = [&](int across) {
        return unless_padding(run.kept, i, channels_[across / 3].of_z(gradients[across / 3], across % 3, i));
      };
      T* row = run.stage.z.at(run.step, i, 3 * run.column);
#pragma unroll
      for (int j = 0; j < (kInPairs ? 3 : 3 * kOwn); ++j) {
        if constexpr (kInPairs) {
          reinterpret_cast<u32*>(row)[j] = round_pair<T>(result(2 * j), result(2 * j + 1));
        } else {
          row[j] = T(result(j));
        }
      }
    }
    if (kHalo > 0 && run.top - kRun < job_.begin + kHalo) leave_heads(run, gradients);
  }

  __device__ __forceinline__ void leave_heads(const Run& run, const Channel::Gradients (&gradients)[kOwn]) const {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const int age = run.time(i) - job_.begin;
      if (age < 0 || age >= job_.row.width() - 1) continue;
      float* head = &job_.workspace.head(job_.segment + 1, age, 3 * job_.channel(0));
#pragma unroll
      for (int across = 0; across < 3 * kOwn; ++across) {
        if (job_.owns(across / 3)) head[across] = gradients[across / 3][across % 3][kHalo + i];
      }
    }
  }

  const Job& job_;
  Filter filter_;
  Channel channels_[kOwn];
  int top_, index_ = 0;  // of the next stage
};

// For a filter that needs no samples after its segment.
struct Leadless {
  static constexpr int kLead = 0;

  __device__ __forceinline__ void finish() {}
};

}  // namespace shapejit
