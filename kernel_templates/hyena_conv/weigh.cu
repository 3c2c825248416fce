// Multiplies the spectra that a library has made by their filters', and divides by the size. A bias is a first tap,
// whose spectrum is flat. Bound by memory bandwidth.
#include "shapejit/hyena_conv/padded.cuh"

using namespace shapejit;

__global__ void __launch_bounds__(kPaddedThreads)
    weigh(const Padded padded, const Sequences sequences, const Filters filters) {
  const Round round(sequences, filters);
  const u32 points = padded.size / 2 + 1;
  const float scale = 1 / float(padded.size);
  for_each_stretch(round.size(), points, [&](u32 row, u32 first) {
    const Sequence sequence = round[row];
    auto* signal = reinterpret_cast<Complex*>(row_in(padded.signals, padded, row)) + first;
    const auto* filter =
        reinterpret_cast<Complex*>(row_in(padded.filters, padded, sequence.filter - round.first_filter())) + first;
    const float bias = bias_of(filters, sequence.channel);
    Complex products[kOwnPlaces];
#pragma unroll
    for (int i = 0; i < kOwnPlaces; ++i) {
      const int at = i * kPaddedThreads;
      if (first + at < points)
        products[i] = signal[at] * Complex{(filter[at].re + bias) * scale, filter[at].im * scale};
    }
#pragma unroll
    for (int i = 0; i < kOwnPlaces; ++i) {
      if (first + i * kPaddedThreads < points) signal[i * kPaddedThreads] = products[i];
    }
  });
}
