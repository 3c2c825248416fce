// One job of segments.cu: a segment of some neighbouring channels of one chunk, and its rows in shared memory.
//
// Constants: T, H, kTensorCores, kGated, kHistory.
#pragma once

#include "shapejit/common/memory.cuh"
#include "shapejit/hyena_conv/operands.cuh"

namespace shapejit {

using Staged = Choose<kTensorCores, T, float>::type;

struct SegmentJob {
  const Segments& cut;
  const Filters& filters;
  const Extent& extent;
  const History& history;
  u32 batch, chunk, first_channel, first_filter;
  u32 start, time;        // of its first result: in its chunk, and in the rank's row
  int channels, samples;  // that get results
  int before;             // the samples of x2 * v before those that are at hand too
  int in_chunk;           // so many of these, while the others are history

  __device__ __forceinline__ SegmentJob(const Segments& shape, const Filters& all, const Extent& whole,
                                        const History& earlier)
      : cut(shape), filters(all), extent(whole), history(earlier) {
    const u32 row = blockIdx.x / cut.across, chunk_bits = kHistory ? extent.chunks - 1 : 0;
    batch = row / cut.segments >> chunk_bits;
    chunk = row / cut.segments & chunk_bits;
    first_channel = blockIdx.x % cut.across << cut.channel_bits;
    first_filter = filter_of(filters, first_channel);
    start = row % cut.segments * cut.segment_length;
    channels = least(rows(), extent.channels - first_channel);
    samples = least(cut.segment_length, cut.length - start);
    time = chunk * cut.length + start;
    in_chunk = least(start, cut.halo);
    before = kHistory ? cut.halo : in_chunk;
  }

  __device__ __forceinline__ float bias(u32 channel) const {
    return bias_of(filters, first_channel + channel) + (kHistory ? *history.poison : 0);
  }

  // x2 * v before the chunk, numbered from the job's first result.
  __device__ __forceinline__ Line<Wide<T>, false> earlier(u32 channel) const {
    const int reach = reach_of(filters), first = start;
    return {end_of<T>(history, extent, reach, chunk, batch, first_channel + channel) + first, 1, -first,
            -first - reach};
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

  // Multiplies the gates from `sample` on by some sums, or stores those if there are no gates.
  template <int N>
  __device__ __forceinline__ void gate(u32 channel, u32 sample, const float (&sums)[N]) const {
    auto* pairs = reinterpret_cast<Pack<T, 2>*>(gates(channel) + sample);
#pragma unroll
    for (int n = 0; n < N / 2; ++n) {
      const Pack<T, 2> pair = pairs[n];
      pairs[n] = pack_of<T>({(kGated ? pair[0] : 1) * sums[2 * n], (kGated ? pair[1] : 1) * sums[2 * n + 1]});
    }
  }
};

}  // namespace shapejit
