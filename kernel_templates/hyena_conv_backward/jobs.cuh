// The jobs of the kernels that work by transforms, and a job's steps.
//
// All three results are convolutions, since w is transformed with time reversed: y = u * h, and du = w * h and the
// taps' gradient w * u come out reversed too. Step 0 takes the filter, then each sequence has one for w and one for u,
// and the last is for the taps' gradient.
#pragma once

#include "shapejit/hyena_conv_backward/parameters.cuh"

namespace shapejit::backward {

enum class Role { filter, w, u, taps };

__device__ __forceinline__ bool is_transformed(const Needs& needs, Role role) {
  return role == Role::filter ? needs.y || needs.du
                              : role != Role::taps && (needs.taps || (role == Role::w ? needs.du : needs.y));
}

__device__ __forceinline__ bool is_taken_back(const Needs& needs, Role role) {
  return role == Role::taps ? needs.taps : role != Role::filter && (role == Role::w ? needs.du : needs.y);
}

// The transforms there and back multiply by 2^bits.
__device__ __forceinline__ float inverse_size(const Jobs& jobs) { return bit_cast<float>((127 - jobs.bits) << 23); }

__device__ __forceinline__ u32 jobs_in_round(const Jobs& jobs) {
  return least(jobs.per_round, jobs.count - static_cast<u32>(jobs.round) * jobs.per_round);
}

struct Member {
  u32 batch;
  u32 channel;  // among this rank's
  u32 column;   // among the filter's
};

// It has no members if another rank has the rest of its filter's.
class Job {
 public:
  __device__ __forceinline__ Job(const Jobs& jobs, const Parameters& parameters, u32 in_round)
      : jobs_(jobs), parameters_(parameters), number_(static_cast<u32>(jobs.round) * jobs.per_round + in_round) {
    filter_ = number_ / jobs.parts;
    const u32 end =
        least(jobs.skipped + jobs.channels - filter_ * parameters.group_dim, parameters.group_dim) * jobs.batch;
    first_ = least((filter_ == 0 ? jobs.skipped * jobs.batch : 0) + number_ % jobs.parts * jobs.part_size, end);
    last_step_ = 2 * least(end - first_, jobs.part_size) + 1;
  }

  __device__ __forceinline__ u32 number() const { return number_; }
  __device__ __forceinline__ u32 filter() const { return filter_; }
  __device__ __forceinline__ u32 last_step() const { return last_step_; }

  __device__ __forceinline__ Role role(u32 step) const {
    return step == 0 ? Role::filter : step == last_step_ ? Role::taps : step % 2 == 1 ? Role::w : Role::u;
  }

  __device__ __forceinline__ Member member(u32 step) const {
    const u32 own = first_ + (step - 1) / 2, column = own / jobs_.batch;
    return {own % jobs_.batch, filter_ * parameters_.group_dim + column - jobs_.skipped, column};
  }

  __device__ __forceinline__ float bias(u32 step) const {
    return value_in(parameters_.bias, index_in(parameters_.bias, filter_, member(step).column)) * inverse_size(jobs_);
  }

 private:
  const Jobs& jobs_;
  const Parameters& parameters_;
  u32 number_, filter_, first_, last_step_;
};

}  // namespace shapejit::backward
