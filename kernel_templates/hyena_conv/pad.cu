// Fills the rows for a library's transforms with x2 * v and with the filters. Zeros follow each, and fill the rows that
// the last round leaves over. Bound by memory bandwidth.
//
// Constants: T, H, kFactor.
#include "shapejit/hyena_conv/padded.cuh"

using namespace shapejit;

__global__ void __launch_bounds__(kPaddedThreads)
    pad(const Padded padded, const Rows x2, const Rows v, const Sequences sequences, const Filters filters) {
  const Round round(sequences, filters);
  const u32 rows = padded.signal_rows + padded.filter_rows;
  for_each_stretch(rows, padded.size, [&](u32 row, u32 first) {
    float values[kOwnPlaces] = {};
    const bool is_signal = row < padded.signal_rows;
    const u32 number = is_signal ? row : row - padded.signal_rows;
    if (is_signal && number < round.size()) {
      const auto signal = round.samples<T, kByStrides>(x2, round[number], first);
      const auto factors = round.samples<T, kByStrides>(v, round[number], first);
#pragma unroll
      for (int i = 0; i < kOwnPlaces; ++i) {
        const float value = signal.value(i * kPaddedThreads);
        values[i] = kFactor ? product_of<T>(value, factors.value(i * kPaddedThreads)) : value;
      }
    } else if (!is_signal && number < round.spectra() - round.size()) {
      const auto taps = round.taps<H, kByStrides>(round.first_filter() + number, first);
#pragma unroll
      for (int i = 0; i < kOwnPlaces; ++i) values[i] = taps.value(i * kPaddedThreads);
    }
    float* own = row_in(is_signal ? padded.signals : padded.filters, padded, number) + first;
#pragma unroll
    for (int i = 0; i < kOwnPlaces; ++i) {
      if (first + i * kPaddedThreads < padded.size) own[i * kPaddedThreads] = values[i];
    }
  });
}
