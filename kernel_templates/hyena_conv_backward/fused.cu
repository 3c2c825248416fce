// The backward pass for whole sequences of up to 2^kBits samples, each job in one block. Without gates it may work in
// place.
//
// Constants: T, H, kBits, kFullPrecision, kGates, kAligned, kTapsAligned.
#include "shapejit/common/order.cuh"
#include "shapejit/hyena_conv_backward/block.cuh"
#include "shapejit/hyena_conv_backward/comb.cuh"

using namespace shapejit;
using namespace shapejit::backward;

struct Samples {
  const Signals& signals;
  const Parameters& parameters;
  const Jobs& jobs;
  const Job& job;

  // As in BlockConvolution, the compiler must not keep what follows from the thread's number.
  __device__ __forceinline__ Comb<kPairs, 2> comb(u32 step) const {
    return {signals, parameters, jobs, 2 * (threadIdx.x | step >> 29), kPairsApart};
  }

  __device__ __forceinline__ void load(Points& x, u32 step) const {
    const float share = comb(step).load(x, job, step);
    if (job.role(step) == Role::w && jobs.needs.bias)
      comb(step).keep_bias_sum(share, job.member(step), threadIdx.x / 32, 1);
  }

  __device__ __forceinline__ void prefetch(u32 step) const {
    if (job.role(step + 1) == Role::w && step < job.last_step()) comb(step).prefetch_member(job.member(step + 1));
    if (step == job.last_step() - (jobs.needs.taps ? 0 : 1) && job.number() + gridDim.x < jobs.count &&
        is_transformed(jobs.needs, Role::filter))
      comb(step).prefetch_filter(Job(jobs, parameters, job.number() + gridDim.x));
  }

  __device__ __forceinline__ auto gates(u32 step) const { return comb(step).gates(job, step); }

  template <class Gates>
  __device__ __forceinline__ void store(const Points& x, u32 step, const Gates& gates) const {
    comb(step).store(x, job, step, gates);
  }
};

// Without spectra in workspace, one round takes all jobs.
__global__ void __launch_bounds__(kFftThreads, 512 / kFftThreads)
    fused(const __grid_constant__ Signals signals, const Parameters parameters, const Jobs jobs, void* parked) {
  BlockSteps<true> steps(jobs.needs, parked);
  wait_for_predecessor();
  admit_successor();
#pragma unroll 1
  for (u32 number = blockIdx.x; number < jobs.count; number += gridDim.x) {
    const Job job(jobs, parameters, number);
    steps.run(job, {}, Samples{signals, parameters, jobs, job});
  }
}
