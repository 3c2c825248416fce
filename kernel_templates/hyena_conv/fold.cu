// The last level of a long transform on its way back: from spectra in workspace to `result`, which may be x2.
//
// Constants: T, kBits, kWidthBits, kColumns, kCompact, kGates, kContiguous.
#include "shapejit/hyena_conv/columns.cuh"

using namespace shapejit;

struct Fold {
  const Rows& result;
  const Spectra& spectra;
  const Rows& x1;
  Round round;

  template <int Bits>
  __device__ __forceinline__ void take(const Column& column) const {
    ColumnPoints<Bits> x;
    load_column<Bits>(x, spectra, column);
    Samples<T> gates[1 << Bits];
    if (kGates) load_samples(gates, round.samples<T, kContiguous>(x1, round[column.spectrum], column.first), column);
    merge<Merge::last, Bits, kColumns, !kCompact>(x, {column.first, column.width_bits});
    // The result is in workspace, where samples are contiguous.
    const auto line = round.samples<T, true>(result, round[column.spectrum], column.first);
#pragma unroll
    for (int i = 0; i < 1 << Bits; ++i) {
      const auto gated = [&](int own) { return x[i * kColumns + own].re * (kGates ? gates[i][own] : 1); };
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
