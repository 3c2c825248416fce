// The last level of a long transform on its way back: from spectra in workspace to `result`, which may be x2.
//
// Constants: those of columns.cuh and sequences.cuh; T, kWraps, kAccess, kPrecise.
#include "shapejit/hyena_conv/columns.cuh"

using namespace shapejit;

struct Fold {
  const Rows& result;
  const Spectra& spectra;
  const Rows& x1;
  Round round;

  template <int Bits>
  __device__ __forceinline__ void take(const Column& column) const {
    constexpr int kRows = (1 << Bits) + wrapped_of<kWraps>(1 << Bits);
    ColumnPoints<Bits> x;
    load_column<Bits>(x, spectra, column);
    Samples<T> gates[kRows];
    if (kGate) load_samples(gates, round.samples<T, kAccess>(x1, round[column.spectrum], column.first), column);
    merge<Merge::last, Bits, kColumns, kPrecise>(x, {column.first, column.width_bits});
    const auto line = round.results<T, kWraps>(result, round[column.spectrum], column.first);
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const auto gated = [&](int own) { return sample_in(x, i * kColumns + own) * (kGate ? gates[i][own] : 1); };
      if constexpr (kColumns == 2) {
        line.store(i * column.apart(), pack_of<T>({gated(0), gated(kColumns - 1)}));
      } else if (line.has(i * column.apart())) {
        *line.at(i * column.apart()) = T(gated(0));
      }
    }
  }
};

__global__ void __launch_bounds__(kColumnThreads)
    fold(const Rows result, const Spectra spectra, const Rows x1, const Sequences sequences, const Filters filters,
         const i64 bits) {
  const Round round(sequences, filters);
  for_each_column(spectra, round.size(), 0, bits, Fold{result, spectra, x1, round});
}
