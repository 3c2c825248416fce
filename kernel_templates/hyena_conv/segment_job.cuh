// One job of segments.cu: a segment of some neighbouring channels of one batch row, and its rows in shared memory.
//
// Constants: T, H, kTensorCores.
#pragma once

#include "shapejit/common/memory.cuh"
#include "shapejit/hyena_conv/operands.cuh"

namespace shapejit {

using Staged = Choose<kTensorCores, T, float>::type;

struct SegmentJob {
  const Segments& cut;
  const Filters& filters;
  u32 batch, first_channel, first_filter, start;
  int channels, samples;  // that get results
  int before;             // the samples of x2 * v before those that are at hand too

  __device__ __forceinline__ SegmentJob(const Segments& shape, const Filters& all, const Extent& extent)
      : cut(shape), filters(all) {
    const u32 row = blockIdx.x / cut.across;
    batch = row / cut.segments;
    first_channel = blockIdx.x % cut.across << cut.channel_bits;
    first_filter = filter_of(filters, first_channel);
    start = row % cut.segments * cut.segment_length;
    channels = least(rows(), extent.channels - first_channel);
    samples = least(cut.segment_length, cut.length - start);
    before = least(start, cut.halo);
  }

  __device__ __forceinline__ u32 rows() const { return 1U << cut.channel_bits; }
  __device__ __forceinline__ u32 pieces() const { return rows() * cut.row_pieces.value; }

  // x2 * v, at the first sample that gets a result. A spare quad precedes the halo. Each eight rows
  // start a little later, which puts the pieces of one sample in different banks.
  template <class Sample = Staged>
  __device__ __forceinline__ Sample* signal(u32 channel) const {
    return dynamic_shared<Sample>() + (channel * cut.signal_pitch + (channel & ~7) + cut.halo + 4);
  }

  // The results take their place.
  __device__ __forceinline__ T* gates(u32 channel) const {
    return reinterpret_cast<T*>(dynamic_shared<Staged>() + rows() * (cut.signal_pitch + 1)) + channel * cut.gate_pitch;
  }

  // Padded with zeros. The tensor cores have none of these.
  __device__ __forceinline__ float* taps(u32 filter) const {
    return reinterpret_cast<float*>(gates(rows())) + (filter - first_filter) * cut.tap_pitch;
  }

  // Multiplies the gates from `sample` on by some sums.
  template <int N>
  __device__ __forceinline__ void gate(u32 channel, u32 sample, const float (&sums)[N]) const {
    auto* pairs = reinterpret_cast<Pack<T, 2>*>(gates(channel) + sample);
#pragma unroll
    for (int n = 0; n < N / 2; ++n) {
      const Pack<T, 2> pair = pairs[n];
      pairs[n] = pack_of<T>({pair[0] * sums[2 * n], pair[1] * sums[2 * n + 1]});
    }
  }
};

}  // namespace shapejit
