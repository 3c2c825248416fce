// A job's convolutions tap by tap. A thread sums a run of one channel's samples, and its neighbours the same run of the
// next channels, which takes equally long. No sample reaches an earlier result.
//
// Constants: those of segment_job.cuh.
#pragma once

#include "shapejit/hyena_conv/segment_job.cuh"

namespace shapejit {

// Takes in kRun samples at each step, from its own back.
class Run {
 public:
  float sums[kRun];

  // `signal` is at the run's first sample. The samples allow so many steps, and step `last` has the last tap.
  __device__ __forceinline__ Run(const float* signal, const float* taps, float bias, int steps, int last)
      : signal_(signal), taps_(taps) {
    slide(0);
#pragma unroll
    for (int j = 0; j < kRun; ++j) sums[j] = bias * samples_[j];
    add<0, kRun>();
#pragma unroll 2
    for (int step = 1; step < least(steps, last); ++step) {
      slide(step);
      add<-kRun, kRun>();
    }
    if (last > 0 && last < steps) {
      slide(last);
      add<-kRun, 0>();
    }
  }

 private:
  __device__ __forceinline__ void slide(int step) {
#pragma unroll
    for (int q = 0; q < kRun; q += 4) {
      const auto taps = *reinterpret_cast<const Pack<float, 4>*>(taps_ + step * kRun + q);
      const auto signal = *reinterpret_cast<const Pack<float, 4>*>(signal_ - step * kRun + q);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        window_[q + i] = window_[kRun + q + i];
        window_[kRun + q + i] = taps[i];
        samples_[q + i] = signal[i];
      }
    }
  }

  // Sample i of a step reaches sum j through tap kRun * step + j - i. This takes those from Least to Most of j - i.
  template <int Least, int Most>
  __device__ __forceinline__ void add() {
#pragma unroll
    for (int n = 0; n < kRun * kRun; ++n) {
      const int i = n / kRun, j = n % kRun;
      if (j - i >= Least && j - i <= Most) sums[j] = fmaf(samples_[i], window_[kRun + j - i], sums[j]);
    }
  }

  const float *signal_, *taps_;
  float samples_[kRun];
  float window_[2 * kRun]{};  // the last step's taps, and this one's
};

__device__ __forceinline__ void convolve_directly(const SegmentJob& job) {
  const int channel = threadIdx.x & (job.rows() - 1);
  if (channel >= job.channels) return;
  const float bias = job.bias(channel);
  const float* taps = job.taps(filter_of(job.filters, job.first_channel + channel));
  const u32 bits = job.cut.channel_bits;
#pragma unroll 1
  for (int first = (threadIdx.x >> bits) * kRun; first < job.samples; first += (kSegmentThreads >> bits) * kRun) {
    const Run run(job.signal<float>(channel) + first, taps, bias, static_cast<u32>(job.before + first) / kRun + 1,
                  job.cut.tap_pitch / kRun - 1);
    job.gate(channel, first, run.sums);
  }
}

}  // namespace shapejit
