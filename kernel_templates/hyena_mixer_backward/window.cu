// A filter of a few taps, which stay in registers with their gradients and the latest values of dy. Bound by memory.
//
// Constants: those of job.cuh, and kTaps.
#include "shapejit/hyena_mixer_backward/walk.cuh"

using namespace shapejit;

class Window {
 public:
  static constexpr int kLead = kTaps - 1;

  __device__ __forceinline__ explicit Window(const Job& job) : job_(job) {
#pragma unroll
    for (int lag = 0; lag < kTaps; ++lag)
      taps_[lag] = value_at<kFilterType>(job.mixer.filter, job.channel(0) / job.mixer.group_dim, lag);
  }

  __device__ __forceinline__ void look(const Runs& dy) {
#pragma unroll
    for (int i = 0; i < kLead + kRun; ++i) dy_[i] = i < kLead ? dy_[i + kRun] : dy[0][i - kLead];
  }

  __device__ __forceinline__ void apply(const Run& /*run*/, const Runs& u, const Runs& dy, Runs& du) {
    look(dy);
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      du[0][i] = 0;
#pragma unroll
      for (int lag = kLead; lag >= 0; --lag) {
        du[0][i] = fmaf(taps_[lag], dy_[kLead + i - lag], du[0][i]);
        of_taps_[lag] = fmaf(u[0][i], dy_[kLead + i - lag], of_taps_[lag]);
      }
    }
  }

  __device__ __forceinline__ void sums(const float (&u)[kRun + kBack], float skip, float (&results)[kRun]) const {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      results[i] = (taps_[0] + skip) * u[i];
#pragma unroll
      for (int lag = 1; lag <= kBack; ++lag) results[i] = fmaf(taps_[lag], u[i + lag], results[i]);
    }
  }

  __device__ __forceinline__ void finish() const {
#pragma unroll
    for (int lag = 0; lag < kTaps && job_.owns(0); ++lag)
      job_.leave_term(kOfFilter, lag, job_.channel(0), of_taps_[lag]);
  }

 private:
  const Job& job_;
  float taps_[kTaps], of_taps_[kTaps] = {}, dy_[kLead + kRun] = {};
};

__global__ void __launch_bounds__(32 * kWarps, 2)
    window(const __grid_constant__ Mixer mixer, const __grid_constant__ Backward backward, const u32 segments) {
  Walk<Window>::run(mixer, backward, segments);
}
