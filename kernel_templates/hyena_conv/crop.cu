// Multiplies the start of each row that a library has transformed back by x1, and writes it to `result`. Bound by
// memory bandwidth.
//
// Constants: T, kGate.
#include "shapejit/hyena_conv/padded.cuh"

using namespace shapejit;

__global__ void __launch_bounds__(kPaddedThreads)
    crop(const Rows result, const Padded padded, const Rows x1, const Sequences sequences, const Filters filters) {
  const Round round(sequences, filters);
  for_each_stretch(round.size(), sequences.length, [&](u32 row, u32 first) {
    const auto gates = round.samples<T, kByStrides>(x1, round[row], first);
    const Line<float, true> sums{row_in(padded.signals, padded, row) + first, 1, gates.end};
    float values[kOwnPlaces];
#pragma unroll
    for (int i = 0; i < kOwnPlaces; ++i)
      values[i] = sums.value(i * kPaddedThreads) * (kGate ? gates.value(i * kPaddedThreads) : 1);
    const auto line = round.results<T, false>(result, round[row], first);
#pragma unroll
    for (int i = 0; i < kOwnPlaces; ++i) {
      if (line.has(i * kPaddedThreads)) *line.at(i * kPaddedThreads) = T(values[i]);
    }
  });
}
