// Where the kernels leave values for each other.
#pragma once

#include "shapejit/common/memory.cuh"
#include "shapejit/hyena_mixer/strided.cuh"
#include "shapejit/hyena_mixer_backward/abi.cuh"

namespace shapejit {

using namespace abi::mixer_backward;

__device__ __forceinline__ bool is_grouped(const Mixer& mixer) { return mixer.poison != nullptr; }

// NaN if the group has failed.
__device__ __forceinline__ float poison_of(const Mixer& mixer) { return is_grouped(mixer) ? *mixer.poison : 0; }

__device__ __forceinline__ float* term_at(const Sum& sum, u32 job, u32 item, u32 column) {
  return sum.terms + (u64{job} * sum.items + item) * (sum.groups * sum.width) + column;
}

// Of one mode at one time: the sums of dy[time + lag] times pole^lag, and times lag * pole^(lag - 1).
struct alignas(8) Carry {
  float sum, moment;
};

// One row's part.
struct Workspace {
  __device__ __forceinline__ int following() const { return backward.following[row >= mixer.batch]; }

  __device__ __forceinline__ u64 slot(u32 index) const { return u64{row} * (backward.split.segments + 1) + index; }

  __device__ __forceinline__ float& head(u32 index, int age, u32 column) const {
    return backward.heads[(slot(index) * (mixer.width - 1) + age) * (3 * mixer.channels) + column];
  }

  __device__ __forceinline__ Carry& carry(u32 index, int mode, u32 channel) const {
    return reinterpret_cast<Carry*>(backward.carries)[(slot(index) * mixer.taps + mode) * mixer.channels + channel];
  }

  __device__ __forceinline__ float* later(int age, u32 channel) const {
    return backward.later + (i64{row} * (mixer.taps - 1) + age) * mixer.channels + channel;
  }

  __device__ __forceinline__ int later_samples() const { return least(mixer.taps - 1, following()); }

  // In u, dy and du.
  __device__ __forceinline__ i64 offset(int time, u32 channel) const {
    return (i64{row} * mixer.length + time) * mixer.channels + channel;
  }

  const Mixer& mixer;
  const Backward& backward;
  const u32 row;
};

__device__ __forceinline__ float float_if(bool wanted, const float* at) {
  return load_if<float>(wanted, reinterpret_cast<u64>(at));
}

}  // namespace shapejit
