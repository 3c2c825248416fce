// The first level of a long transform: from a round's sequences and their filters to spectra in workspace.
//
// Constants: T, H, kBits, kWidthBits, kColumns, kCompact, kGates, kContiguous, kContiguousTaps.
#include "shapejit/hyena_conv/columns.cuh"

using namespace shapejit;

struct Spread {
  const Spectra& spectra;
  const Rows &x2, &v;
  const Filters& filters;
  Round round;

  template <int Bits>
  __device__ __forceinline__ void take(const Column& column) const {
    ColumnPoints<Bits> x;
    if (column.spectrum < round.size()) {
      Samples<T> signal[1 << Bits], factors[1 << Bits];
      load_samples(signal, round.samples<T, kContiguous>(x2, round[column.spectrum], column.first), column);
      if (kGates) load_samples(factors, round.samples<T, kContiguous>(v, round[column.spectrum], column.first), column);
#pragma unroll
      for (int i = 0; i < kColumns << Bits; ++i)
        x[i].re = (kGates ? signal[i / kColumns] * factors[i / kColumns] : signal[i / kColumns])[i % kColumns];
    } else {
      Samples<H> taps[1 << Bits];
      load_samples(
          taps,
          taps_of<H, kContiguousTaps>(filters, round.first_filter() + column.spectrum - round.size(), column.first),
          column);
#pragma unroll
      for (int i = 0; i < kColumns << Bits; ++i) x[i].re = taps[i / kColumns][i % kColumns] * unscale(spectra.bits);
    }
    split_real<Bits>(x);
    store_column(spectra, column, x);
  }
};

__global__ void __launch_bounds__(kColumnThreads)
    spread(const Spectra spectra, const Rows x2, const Rows v, const Sequences sequences, const Filters filters,
           const i64 bits) {
  const Round round(sequences, filters);
  for_each_column(spectra, round.spectra(), 0, bits, Spread{spectra, x2, v, filters, round});
}
