// How a mode's Carry moves back over many samples. That is done in f64, so that rounding never adds up over more than
// one segment.
#pragma once

#include "shapejit/hyena_mixer_backward/workspace.cuh"

namespace shapejit {

struct Leap {
  __device__ __forceinline__ Leap(float log_pole, i64 samples)
      : power(decay(log_pole, samples)), slope(samples == 0 ? 0 : samples * decay(log_pole, samples - 1)) {}

  double power, slope;
};

struct WideCarry {
  __device__ __forceinline__ void move(const Leap& leap) {
    moment = moment * leap.power + sum * leap.slope;
    sum *= leap.power;
  }

  __device__ __forceinline__ void add(const Carry& other) {
    sum += other.sum;
    moment += other.moment;
  }

  __device__ __forceinline__ Carry rounded() const { return {static_cast<float>(sum), static_cast<float>(moment)}; }

  double sum = 0, moment = 0;
};

__device__ __forceinline__ float log_pole_at(const Mixer& mixer, int mode, u32 channel) {
  return value_at<kF32>(mixer.filter, channel / mixer.group_dim, mode);
}

}  // namespace shapejit
