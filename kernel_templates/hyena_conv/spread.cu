// The first level of a long transform: from a round's sequences and their filters to spectra in workspace.
//
// Constants: those of columns.cuh and sequences.cuh; T, H, kWraps; and kAccess and kTapAccess, for samples and for
// taps.
#include "shapejit/hyena_conv/columns.cuh"

using namespace shapejit;

struct Spread {
  const Spectra& spectra;
  const Rows &x2, &v;
  Round round;

  template <int Bits>
  __device__ __forceinline__ void take(const Column& column) const {
    constexpr int kWrapped = wrapped_of<kWraps>(1 << Bits), kRows = (1 << Bits) + kWrapped;
    ColumnPoints<Bits> x;
    if (column.spectrum < round.size()) {
      Samples<T> signal[kRows], factors[kRows];
      load_samples(signal, round.samples<T, kAccess>(x2, round[column.spectrum], column.first), column);
      if (kFactor) load_samples(factors, round.samples<T, kAccess>(v, round[column.spectrum], column.first), column);
#pragma unroll
      for (int i = 0; i < kColumns * kRows; ++i) {
        sample_in(x, i) = kFactor ? product_of(signal[i / kColumns], factors[i / kColumns])[i % kColumns]
                                  : signal[i / kColumns][i % kColumns];
      }
    } else {
      Samples<H> taps[kRows];
      load_samples(taps, round.taps<H, kTapAccess>(round.first_filter() + column.spectrum - round.size(), column.first),
                   column);
#pragma unroll
      for (int i = 0; i < kColumns * kRows; ++i)
        sample_in(x, i) = taps[i / kColumns][i % kColumns] * unscale(spectra.bits);
    }
    split_real<Bits, kColumns * kWrapped>(x);
    store_column(spectra, column, x);
  }
};

__global__ void __launch_bounds__(kColumnThreads)
    spread(const Spectra spectra, const Rows x2, const Rows v, const Sequences sequences, const Filters filters,
           const i64 bits) {
  const Round round(sequences, filters);
  for_each_column(spectra, round.spectra(), 0, bits, Spread{spectra, x2, v, round});
}
