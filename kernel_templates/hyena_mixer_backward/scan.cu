// A modal filter. Each mode's Carry runs back in time, which gives du and, with u, the gradients of its residue and its
// pole. Bound by f32 arithmetic: five operations for each mode and sample.
//
// A launch with kSums has first left what each segment adds to the carries, and carry.cu has passed that along.
//
// Constants: those of job.cuh; kModes, at least the filter's; kSums; and kMoments, if the poles' gradient is wanted.
#include "shapejit/hyena_mixer_backward/modes.cuh"
#include "shapejit/hyena_mixer_backward/walk.cuh"

using namespace shapejit;

class Modes : public Leadless {
 public:
  __device__ __forceinline__ explicit Modes(const Job& job) : job_(job), channel_(job.channel(0)) {
    const bool continues = !kSums && (job.segment > 0 || job.grouped());
#pragma unroll
    for (int n = 0; n < kModes; ++n) {
      poles_[n] = exists(n) ? 1 + expm1f(log_pole_at(job.mixer, n, channel_)) : 0;  // the nearest f32, close to one
      residues_[n] = exists(n) ? value_at<kF32>(job.mixer.residues, channel_ / job.mixer.group_dim, n) : 0;
      carries_[n] = exists(n) && continues ? job.workspace.carry(job.segment, n, channel_) : Carry{};
    }
  }

  __device__ __forceinline__ void apply(const Run& run, const Runs& u, const Runs& dy, Runs& du) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (kSums && run.time(i) < 0) break;
      du[0][i] = 0;
#pragma unroll
      for (int n = 0; n < kModes; ++n) {
        Carry& carry = carries_[n];
        if (kMoments) carry.moment = fmaf(poles_[n], carry.moment, carry.sum);
        carry.sum = fmaf(poles_[n], carry.sum, dy[0][i]);
        du[0][i] = fmaf(residues_[n], carry.sum, du[0][i]);
        with_u_[n] = {fmaf(u[0][i], carry.sum, with_u_[n].sum), fmaf(u[0][i], carry.moment, with_u_[n].moment)};
      }
    }
  }

  __device__ __forceinline__ void finish() const {
#pragma unroll
    for (int n = 0; n < kModes; ++n) {
      if (!exists(n) || !job_.owns(0)) break;
      if (kSums) job_.workspace.carry(job_.segment + 1, n, channel_) = carries_[n];
      const float factor = residues_[n] * expf(log_pole_at(job_.mixer, n, channel_));
      job_.leave_term(kOfFilter, n, channel_, factor * with_u_[n].moment);
      job_.leave_term(kOfResidues, n, channel_, with_u_[n].sum);
    }
  }

 private:
  __device__ __forceinline__ bool exists(int mode) const { return kFilterType != kAnyType || mode < job_.mixer.taps; }

  const Job& job_;
  const u32 channel_;
  float poles_[kModes], residues_[kModes];
  Carry carries_[kModes], with_u_[kModes] = {};
};

__global__ void __launch_bounds__(32 * kWarps, 2)
    scan(const __grid_constant__ Mixer mixer, const __grid_constant__ Backward backward, const u32 segments) {
  Walk<Modes>::run(mixer, backward, segments);
}
