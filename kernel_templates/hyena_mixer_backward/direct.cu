// The two walks for a filter of any length: one with kSignals leaves u and dy for correlate.cu, and the other takes du
// from it. Bound by memory.
//
// Constants: those of job.cuh, and kSignals.
#include "shapejit/hyena_mixer_backward/walk.cuh"

using namespace shapejit;

struct Elsewhere : Leadless {
  __device__ __forceinline__ explicit Elsewhere(const Job& /*job*/) {}

  __device__ __forceinline__ void apply(const Run& run, const Runs& u, const Runs& dy, Runs& du) const {
    const Job& job = run.stage.job;
    const Backward& backward = job.backward;
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const bool exists = job.owns(0) && run.time(i) >= 0;
      const i64 at = job.workspace.offset(run.time(i), job.channel(0));
      if (kSignals && exists) backward.dy[at] = dy[0][i];
      if (kSignals && exists && backward.u != nullptr) backward.u[at] = u[0][i];
      if (kWantsFeatures) du[0][i] = float_if(exists && backward.du != nullptr, backward.du + at);
    }
  }
};

__global__ void __launch_bounds__(32 * kWarps, 2)
    direct(const __grid_constant__ Mixer mixer, const __grid_constant__ Backward backward, const u32 segments) {
  Walk<Elsewhere>::run(mixer, backward, segments);
}
