// The sequences of one round, for the kernels that convolve by transforms.
//
// The kernels' constants kFactor and kGate say whether x2 is multiplied by v, and the result by x1.
#pragma once

#include "shapejit/common/fft.cuh"
#include "shapejit/hyena_conv/operands.cuh"

namespace shapejit {

// Which sequence of the call one is, and which filter it has.
struct Sequence {
  u32 batch, channel, filter;
  u32 member;  // of the filter's channels
};

// A sequence that is longer than its transform wraps around into the first imaginary parts. Of a thread's `count` rows,
// so many then have two samples.
template <bool Wraps>
__device__ __forceinline__ constexpr int wrapped_of(int count) {
  return Wraps ? ceil_div(count, kWrappedPart) : 0;
}

template <int N>
__device__ __forceinline__ float& sample_in(Complex (&x)[N], int i) {
  return i < N ? x[i % N].re : x[i % N].im;
}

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

  // These lines are numbered from sample `first`.
  template <class Sample, int Access>
  __device__ __forceinline__ auto samples(Rows rows, const Sequence& sequence, u32 first) const {
    rows.time_stride = step_of<Access>(rows.time_stride);
    return samples_of<Sample, Access == kTimePacks>(rows, sequence.batch, sequence.channel, first,
                                                    static_cast<int>(sequences_.length - first));
  }

  template <class Tap, int Access>
  __device__ __forceinline__ auto taps(u32 filter, u32 first) const {
    Filters own = filters_;
    own.tap_stride = step_of<Access>(own.tap_stride);
    own.length = least(own.length, sequences_.length);
    return taps_of<Tap, Access == kTimePacks>(own, filter, static_cast<int>(first));
  }

  // They are in workspace, where rows are padded to whole packs.
  template <class Sample, bool Wraps>
  __device__ __forceinline__ Line<Sample, true> results(const Rows& rows, const Sequence& sequence, u32 first) const {
    auto line = samples<Sample, kTimePacks>(rows, sequence, first);
    if (Wraps) line.begin = static_cast<int>(sequences_.first_result - first);
    return line;
  }

 private:
  const Sequences& sequences_;
  const Filters& filters_;
  u32 first_;
};

// What the filter and the bias are multiplied by, since the transforms there and back multiply by 2^bits.
__device__ __forceinline__ float unscale(u32 bits) { return bit_cast<float>((127 - bits) << 23); }

}  // namespace shapejit
