// Convolves whole sequences, each in one block's registers and shared memory, and writes them to `result`, which may be
// x2. While one transform runs, the L2 fetches the input of the next.
//
// Constants: those of sequences.cuh; T, H, kBits, kFullPrecision, kPrecise, kWraps; and kAccess and kTapAccess, for
// samples and for taps.
#include "shapejit/common/order.cuh"
#include "shapejit/hyena_conv/block_fft.cuh"
#include "shapejit/hyena_conv/sequences.cuh"

using namespace shapejit;

constexpr int kAllPairs = kPairs + wrapped_of<kWraps>(kPairs);

// Registers suffice for the gates during the last pass only if they arrive in pairs, and none wraps.
constexpr bool kEarlyGates = kGate && (kAccess == kTimePacks || sizeof(T) == 4) && !kWraps;
// Small blocks are so many to a multiprocessor that they cover each other's waits.
constexpr bool kPrefetchGates = kGate && (kBits >= 13 || !kEarlyGates);

template <class Sample>
using Pairs = Pack<Sample, 2>[kAllPairs];

template <class Sample, bool Aligned>
__device__ __forceinline__ void load(Pairs<Sample>& pairs, const Line<Sample, Aligned>& line) {
#pragma unroll
  for (int n = 0; n < kAllPairs; ++n) pairs[n] = line.template load<2>(n * kPairsApart);
}

// Takes the first thread's line.
template <class Sample, bool Aligned>
__device__ __forceinline__ void prefetch(const Line<Sample, Aligned>& line) {
  if (line.stride == 1 || line.stride == -1)
    prefetch_to_l2(line.stride == 1 ? line.data : line.data + 1 - line.end, line.end * sizeof(Sample));
}

__global__ void __launch_bounds__(kFftThreads, 512 / kFftThreads)
    fused(const Rows result, const Rows x1, const Rows x2, const Rows v, const Sequences sequences,
          const Filters filters) {
  const Round round(sequences, filters);
  const Stretch stretch(sequences.count);  // without spectra in workspace, one round takes all
  const auto line_of = [&](const Rows& rows, const Sequence& sequence) {
    return round.samples<T, kAccess>(rows, sequence, 2 * threadIdx.x);
  };
  const auto prefetch_signal = [&](const Sequence& sequence) {
    prefetch(line_of(x2, sequence));
    if (kFactor) prefetch(line_of(v, sequence));
  };
  BlockConvolution<true, 2 * wrapped_of<kWraps>(kPairs), kPrecise> convolution;
  Sequence sequence = round[stretch.begin];
  bool new_filter = true;
  wait_for_predecessor();
  admit_successor();

#pragma unroll 1
  for (u32 left = stretch.count; left > 0; --left) {
    convolution.start(left);
    float bias = 0;
    Points x;
    // A new filter goes through the same copy of the transform's code as the signal after it.
#pragma unroll 1
    for (u32 pass = 0;; ++pass) {
      const bool is_filter = new_filter && pass == 0;
      if (is_filter) {
        Pairs<H> pairs;
        load(pairs, round.taps<H, kTapAccess>(sequence.filter, 2 * threadIdx.x));
        if (threadIdx.x == 0) prefetch_signal(sequence);
#pragma unroll
        for (int i = 0; i < 2 * kAllPairs; ++i) sample_in(x, i) = pairs[i / 2][i % 2] * unscale(kBits);
      } else {
        Pairs<T> pairs, factors;
        load(pairs, line_of(x2, sequence));
        if (kFactor) load(factors, line_of(v, sequence));
        bias = bias_of(filters, sequence.channel) * unscale(kBits);
        if (kPrefetchGates && threadIdx.x == 0) prefetch(line_of(x1, sequence));
#pragma unroll
        for (int n = 0; n < kAllPairs; ++n) {
#pragma unroll
          for (int i = 0; i < 2; ++i)
            sample_in(x, 2 * n + i) = kFactor ? product_of(pairs[n], factors[n])[i] : pairs[n][i];
        }
      }
      convolution.forward(x, pass);
      if (!is_filter) break;
      convolution.keep_as_filter(x);
    }

    const Sequence next = round.after(sequence);
    new_filter = next.filter != sequence.filter;
    if (threadIdx.x == 0 && left > 1)
      new_filter ? prefetch(round.taps<H, kTapAccess>(next.filter, 0)) : prefetch_signal(next);
    Pairs<T> gates;
    convolution.multiply_and_back(x, bias, [&] {
      if (kEarlyGates) load(gates, line_of(x1, sequence));
    });
    if (kGate && !kEarlyGates) load(gates, line_of(x1, sequence));
    const auto line = round.results<T, kWraps>(result, sequence, 2 * threadIdx.x);
#pragma unroll
    for (int n = 0; n < kAllPairs; ++n) {
      const auto gated = [&](int i) { return sample_in(x, 2 * n + i) * (kGate ? gates[n][i] : 1); };
      line.store(n * kPairsApart, pack_of<T>({gated(0), gated(1)}));
    }
    sequence = next;
  }
}
