// A further level of a long transform, in place: there for sequences and filters, and back for sequences.
//
// Constants: those of columns.cuh, and kBack.
#include "shapejit/hyena_conv/columns.cuh"

using namespace shapejit;

struct Level {
  const Spectra& spectra;
  u32 depth;

  template <int Bits>
  __device__ __forceinline__ void take(const Column& column) const {
    ColumnPoints<Bits> x;
    load_column<Bits>(x, spectra, column);
    if constexpr (kBack) {
      merge<Merge::on, Bits, kColumns, true>(x, {column.first % column.apart(), column.width_bits});
    } else {
      split<Bits>(x, Roots<Bits, true>(Remainder().part(column.remainder, depth).root(Bits)));
    }
    store_column(spectra, column, x);
  }
};

__global__ void __launch_bounds__(kColumnThreads)
    level(const Spectra spectra, const Sequences sequences, const Filters filters, const i64 bits, const i64 depth) {
  const Round round(sequences, filters);
  const u32 count = kBack ? round.size() : round.spectra();
  for_each_column(spectra, count, depth, bits, Level{spectra, static_cast<u32>(depth)});
}
