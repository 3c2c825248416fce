// Convolves whole sequences, each in one block's registers and shared memory, and writes them to `result`, which may be
// x2. While one transform runs, the L2 fetches the input of the next.
//
// Constants: those of sequences.cuh; T, H, kBits, kFullPrecision, kPrecise, kWraps; and kAccess and kTapAccess, for
// samples and for taps.
#include "shapejit/common/order.cuh"
#include "shapejit/hyena_conv/block_fft.cuh"
#include "shapejit/hyena_conv/sequences.cuh"

using namespace shapejit;

constexpr int kThreads = kTeams * kFftThreads;
constexpr int kAllPairs = kPairs + wrapped_of<kWraps>(kPairs);

// Pairs that do not arrive whole cost enough instructions to be worth some cases. The first kWholePairs exist in any
// sequence that needs a transform of this size, and those from kLatePairs on are passed over together if none does.
constexpr bool kSingly = kAccess != kTimePacks;
constexpr int kWholePairs = !kSingly ? 0 : kWraps ? (kBits >= 10 ? kPairs : 0) : kBits > 10 ? kPairs / 2 : 0;
constexpr int kLatePairs = kSingly && !kWraps ? 11 : kAllPairs;

// Registers suffice for the gates during the last pass only if they arrive in pairs, and none wraps.
constexpr bool kEarlyGates = kGate && !kSingly && !kWraps;
// Small blocks are so many to a multiprocessor that they cover each other's waits.
constexpr bool kPrefetchGates = kGate && (kBits >= 13 || !kEarlyGates);

template <class Sample>
using Pairs = Pack<Sample, 2>[kAllPairs];

// Those from `First` up to `End`, of which the first `Whole` exist.
template <int First, int End, int Whole = kWholePairs, class Sample, bool Aligned>
__device__ __forceinline__ void load(Pairs<Sample>& pairs, const Line<Sample, Aligned>& line) {
  const Line<Sample, Aligned> endless{line.data, line.stride, 1 << 30};
#pragma unroll
  for (int n = First; n < End; ++n) pairs[n] = (n < Whole ? endless : line).template load<2>(n * kPairsApart);
}

// Zeros follow the first `End` pairs.
template <int End, class Samples, class Hook>
__device__ __forceinline__ void read_signal(Points& x, const Samples& x2, const Samples& v, Hook after_loads) {
  Pairs<T> pairs, factors;
  load<0, End>(pairs, x2);
  if (kFactor) load<0, End>(factors, v);
  after_loads();
#pragma unroll
  for (int n = 0; n < kAllPairs; ++n) {
#pragma unroll
    for (int i = 0; i < 2; ++i)
      sample_in(x, 2 * n + i) = n >= End ? 0 : kFactor ? product_of(pairs[n], factors[n])[i] : pairs[n][i];
  }
}

// Takes the first thread's line.
template <class Sample, bool Aligned>
__device__ __forceinline__ void prefetch(const Line<Sample, Aligned>& line) {
  if (line.stride == 1 || line.stride == -1)
    prefetch_to_l2(line.stride == 1 ? line.data : line.data + 1 - line.end, line.end * sizeof(Sample));
}

__global__ void __launch_bounds__(kThreads, 512 / kThreads)
    fused(const Rows result, const Rows x1, const Rows x2, const Rows v, const Sequences sequences,
          const Filters filters) {
  const Round round(sequences, filters);
  const Stretch stretch(sequences.count);  // without spectra in workspace, one round takes all
  const auto line_of = [&](const Rows& rows, const Sequence& sequence) {
    return round.samples<T, kAccess>(rows, sequence, 2 * fft_thread());
  };
  const auto prefetch_signal = [&](const Sequence& sequence) {
    prefetch(line_of(x2, sequence));
    if (kFactor) prefetch(line_of(v, sequence));
  };
  BlockConvolution<true, 2 * wrapped_of<kWraps>(kPairs), kPrecise> convolution;
  Sequence sequence = round[stretch.begin];
  bool new_filter = true;
  const bool has_late_pairs = sequences.length > kLatePairs * kPairsApart;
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
        load<0, kAllPairs, 0>(pairs, round.taps<H, kTapAccess>(sequence.filter, 2 * fft_thread()));
        if (fft_thread() == 0) prefetch_signal(sequence);
#pragma unroll
        for (int i = 0; i < 2 * kAllPairs; ++i) sample_in(x, i) = pairs[i / 2][i % 2] * unscale(kBits);
      } else {
        const auto start_others = [&] {
          bias = bias_of(filters, sequence.channel) * unscale(kBits);
          if (kPrefetchGates && fft_thread() == 0) prefetch(line_of(x1, sequence));
        };
        if (kLatePairs == kAllPairs || has_late_pairs) {
          read_signal<kAllPairs>(x, line_of(x2, sequence), line_of(v, sequence), start_others);
        } else {
          read_signal<kLatePairs>(x, line_of(x2, sequence), line_of(v, sequence), start_others);
        }
      }
      convolution.forward(x, pass);
      if (!is_filter) break;
      convolution.keep_as_filter(x);
    }

    const Sequence next = round.after(sequence);
    new_filter = next.filter != sequence.filter;
    if (fft_thread() == 0 && left > 1)
      new_filter ? prefetch(round.taps<H, kTapAccess>(next.filter, 0)) : prefetch_signal(next);
    Pairs<T> gates{};
    convolution.multiply_and_back(x, bias, [&] {
      if (kEarlyGates) load<0, kAllPairs>(gates, line_of(x1, sequence));
    });
    if (kGate && !kEarlyGates) {
      load<0, kLatePairs>(gates, line_of(x1, sequence));
      if (has_late_pairs) load<kLatePairs, kAllPairs>(gates, line_of(x1, sequence));
    }
    const auto line = round.results<T, kWraps>(result, sequence, 2 * fft_thread());
#pragma unroll
    for (int n = 0; n < kAllPairs && (n < kLatePairs || has_late_pairs); ++n) {
      const auto gated = [&](int i) { return sample_in(x, 2 * n + i) * (kGate ? gates[n][i] : 1); };
      line.store(n * kPairsApart, pack_of<T>({gated(0), gated(1)}));
    }
    sequence = next;
  }
}
