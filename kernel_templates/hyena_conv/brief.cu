// The whole operator for sequences of at most kBriefSamples, which would leave a tile nearly empty.
//
// A block takes as many neighbouring channels of one batch row as fill its places. It reads them along time into shared
// memory. Each thread then sums four samples of one channel, with the channels running fastest, as they do in the
// output. Bound by the rate of instructions.
//
// Constants: T, H.
#include "shapejit/common/order.cuh"
#include "shapejit/hyena_conv/operands.cuh"

using namespace shapejit;

constexpr int kOwn = kBriefPlaces / kBriefThreads;

// A channel's row is one longer than its places, so that neighbouring channels lie in different banks.
struct Stage {
  float signal[kBriefPlaces + kBriefThreads], gates[kBriefPlaces + kBriefThreads], taps[kBriefPlaces + kBriefThreads];
};

struct Job {
  u32 batch, first_channel;
  u32 time_bits;
};

__device__ __forceinline__ void read(Stage& stage, const Rows& x1, const Rows& x2, const Rows& v, const Extent& extent,
                                     const Filters& filters, const Job& job) {
  const u32 time = threadIdx.x % (1U << job.time_bits);
  float signal[kOwn], factors[kOwn], gates[kOwn], taps[kOwn];
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    // Places past the end repeat the last channel and sample.
    const u32 channel =
        least(job.first_channel + ((threadIdx.x + i * kBriefThreads) >> job.time_bits), extent.channels - 1);
    const u32 sample = least(time, extent.chunk_length - 1);
    signal[i] = float(*address_in<T>(x2, job.batch, channel, sample));
    factors[i] = float(*address_in<T>(v, job.batch, channel, sample));
    gates[i] = float(*address_in<T>(x1, job.batch, channel, sample));
    taps[i] = taps_of<H, false>(filters, filter_of(filters, channel), time).value(0);
  }
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const u32 place = threadIdx.x + i * kBriefThreads;
    const u32 at = place + (place >> job.time_bits);
    stage.signal[at] = product_of<T>(signal[i], factors[i]);
    stage.gates[at] = gates[i];
    stage.taps[at] = taps[i];
  }
}

// The convolution of kOwn samples from `time` on, by a window that slides back along the channel's row.
__device__ __forceinline__ void convolve(float (&sums)[kOwn], const float* signal, const float* taps, int length,
                                         int time, float bias) {
  float window[kOwn];
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    window[i] = signal[time + i];
    sums[i] = bias * window[i];
  }
#pragma unroll 4
  for (int k = 0; k < least(length, time + kOwn); ++k) {
#pragma unroll
    for (int i = kOwn - 1; i >= 0; --i) {
      sums[i] = fmaf(taps[k], window[i], sums[i]);
      window[i] = i > 0 ? window[i - 1] : k < time ? signal[time - k - 1] : 0;
    }
  }
}

__global__ void __launch_bounds__(kBriefThreads)
    brief(const Rows out, const Rows x1, const Rows x2, const Rows v, const Extent extent, const Filters filters) {
  __shared__ Stage stage;
  const u32 time_bits = brief_time_bits(extent.chunk_length);
  const u32 channels = kBriefPlaces >> time_bits;
  const u32 across = ceil_div(extent.channels, channels);
  const u32 time = threadIdx.x / channels * kOwn;
  const u32 row = threadIdx.x % channels * ((1U << time_bits) + 1);
  wait_for_predecessor();
  admit_successor();
#pragma unroll 1
  for (u32 number = blockIdx.x; number < extent.batch * across; number += gridDim.x) {
    const Job job{number / across, number % across * channels, time_bits};
    const u32 channel = job.first_channel + threadIdx.x % channels;
    const float bias = bias_of(filters, least(channel, extent.channels - 1));
    if (number != blockIdx.x) __syncthreads();
    read(stage, x1, x2, v, extent, filters, job);
    __syncthreads();
    if (channel >= extent.channels || time >= extent.chunk_length) continue;

    float sums[kOwn];
    convolve(sums, stage.signal + row, stage.taps + row, filters.length, time, bias);
    const auto line = samples_of<T, false>(out, job.batch, channel, time, extent.chunk_length - time);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      if (line.has(i)) *line.at(i) = T(sums[i] * stage.gates[row + time + i]);
    }
  }
}
