// The middle of transforms of several levels: a block takes one remainder of 2^kBits points of each of a job's spectra,
// and leaves the results in their places.
//
// Constants: kBits, kFullPrecision, kCompact.
#include "shapejit/common/order.cuh"
#include "shapejit/hyena_conv_backward/block.cuh"
#include "shapejit/hyena_conv_backward/planes.cuh"

using namespace shapejit;
using namespace shapejit::backward;

struct Remainders {
  struct NoGates {};

  void* spectra;
  const Jobs& jobs;
  const Job& job;
  u32 item;  // the job's number in its round, then the remainder's

  __device__ __forceinline__ Planes planes(u32 of, u32 step) const {
    const u32 depth = jobs.bits - kBits;
    return {spectra, jobs, (of >> depth) * spectra_per_job(jobs) + (step == job.last_step() ? 0 : step),
            (of & ((1U << depth) - 1)) << kBits | 2 * threadIdx.x};
  }

  __device__ __forceinline__ void load(Points& x, u32 step) const { planes(item, step).load<2>(x, kPairsApart); }

  __device__ __forceinline__ void prefetch(u32 step) const {
    if (step < job.last_step()) {
      if (is_transformed(jobs.needs, job.role(step + 1))) planes(item, step + 1).prefetch(1 << kBits);
    } else if ((item + gridDim.x) >> (jobs.bits - kBits) < jobs_in_round(jobs)) {
      planes(item + gridDim.x, 0).prefetch(1 << kBits);
    }
  }

  __device__ __forceinline__ NoGates gates(u32 /*step*/) const { return {}; }

  __device__ __forceinline__ void store(const Points& x, u32 step, NoGates /*gates*/) const {
    planes(item, step).store<2>(x, kPairsApart);
  }
};

__global__ void __launch_bounds__(kFftThreads, 512 / kFftThreads)
    middle(void* spectra, const Parameters parameters, const Jobs jobs, void* parked) {
  BlockSteps<false> steps(jobs.needs, parked);
  const u32 depth = jobs.bits - kBits;
  wait_for_predecessor();
  admit_successor();
#pragma unroll 1
  for (u32 item = blockIdx.x; item < jobs_in_round(jobs) << depth; item += gridDim.x) {
    const Job job(jobs, parameters, item >> depth);
    steps.run(job, Remainder().part(item & ((1U << depth) - 1), depth), Remainders{spectra, jobs, job, item});
  }
}
