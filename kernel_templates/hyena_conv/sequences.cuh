// The sequences of one round, for the kernels that convolve by transforms.
//
// The kernels' constant kGates says whether the input is x2 * v and the result is multiplied by x1. If not, x2 is the
// input.
#pragma once

#include "shapejit/common/fft.cuh"
#include "shapejit/hyena_conv/operands.cuh"

namespace shapejit {

// Which sequence of the call one is, and which filter it has.
struct Sequence {
  u32 batch, channel, filter;
  u32 member;  // of the filter's channels
};

// Sequences are numbered from the round's first.
class Round {
 public:
  __device__ __forceinline__ Round(const Sequences& sequences, const Filters& filters)
      : sequences_(sequences), filters_(filters), first_(static_cast<u32>(sequences.round) * sequences.per_round) {}

  __device__ __forceinline__ u32 size() const { return least(sequences_.per_round, sequences_.count - first_); }

  __device__ __forceinline__ Sequence operator[](u32 number) const {
    const u32 channel = (first_ + number) / sequences_.batch;
    return {(first_ + number) % sequences_.batch, channel, filter_of(filters_, channel),
            (filters_.first_channel + channel) % filters_.group_dim};
  }

  // Needs no division, whose latency would hold up the next loads.
  __device__ __forceinline__ Sequence after(Sequence sequence) const {
    if (sequence.batch + 1 < sequences_.batch)
      return {sequence.batch + 1, sequence.channel, sequence.filter, sequence.member};
    const bool same_filter = sequence.member + 1 < filters_.group_dim;
    return {0, sequence.channel + 1, sequence.filter + (same_filter ? 0 : 1), same_filter ? sequence.member + 1 : 0};
  }

  // A round's spectra are those of its sequences, then those of their filters.
  __device__ __forceinline__ u32 first_filter() const { return (*this)[0].filter; }
  __device__ __forceinline__ u32 spectra() const { return size() + (*this)[size() - 1].filter - first_filter() + 1; }

  template <class Sample, bool Aligned>
  __device__ __forceinline__ Line<Sample, Aligned> samples(const Rows& rows, const Sequence& sequence,
                                                           u32 first) const {
    return samples_of<Sample, Aligned>(rows, sequence.batch, sequence.channel, first,
                                       static_cast<int>(sequences_.length - first));
  }

 private:
  const Sequences& sequences_;
  const Filters& filters_;
  u32 first_;
};

// What the filter and the bias are multiplied by, since the transforms there and back multiply by 2^bits.
__device__ __forceinline__ float unscale(u32 bits) { return bit_cast<float>((127 - bits) << 23); }

}  // namespace shapejit
