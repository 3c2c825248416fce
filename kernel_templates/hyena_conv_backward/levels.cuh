// The outer levels of long transforms, there or back. A level splits each remainder 2^kBits ways, and a thread takes
// kWidth neighbouring points of every part. Bound by memory bandwidth.
//
// Constants: kBits, kWidth, kCompact, kBack.
#pragma once

#include "shapejit/common/order.cuh"
#include "shapejit/hyena_conv_backward/planes.cuh"

namespace shapejit::backward {

using LevelPoints = Complex[kWidth << kBits];

// A warp takes a batch of so many points, in turns.
inline constexpr u32 kTurnPoints = 32 * kWidth << kBits;
inline constexpr u32 kBatchPoints = larger<u32>(kTurnPoints, kBiasPoints);

struct Batch {
  const Job& job;
  u32 step, spectrum;
  u32 number;  // within the spectrum

  // Calls visit(column) with the first of this thread's columns, counted through all remainders.
  template <class Visit>
  __device__ __forceinline__ void for_columns(Visit visit) const {
#pragma unroll 1
    for (u32 first = 0; first < kBatchPoints; first += kTurnPoints)
      visit(((number * kBatchPoints + first) >> kBits) + threadIdx.x % 32 * kWidth);
  }
};

// Calls visit(batch) for this warp's batches of the round's spectra, whether they are needed or not.
template <class Visit>
__device__ __forceinline__ void for_batches(const Parameters& parameters, const Jobs& jobs, Visit visit) {
  const u32 each = (1U << jobs.bits) / kBatchPoints, per_job = spectra_per_job(jobs);
  wait_for_predecessor();
  admit_successor();
#pragma unroll 1
  for (u32 i = (blockIdx.x * kLevelThreads + threadIdx.x) / 32; i < jobs_in_round(jobs) * per_job * each;
       i += gridDim.x * (kLevelThreads / 32)) {
    const u32 spectrum = i / each, slot = spectrum % per_job;
    const Job job(jobs, parameters, spectrum / per_job);
    if (slot < job.last_step()) visit(Batch{job, kBack && slot == 0 ? job.last_step() : slot, spectrum, i % each});
  }
}

__device__ __forceinline__ bool is_needed(const Batch& batch, const Needs& needs) {
  return kBack ? is_taken_back(needs, batch.job.role(batch.step)) : is_transformed(needs, batch.job.role(batch.step));
}

}  // namespace shapejit::backward
