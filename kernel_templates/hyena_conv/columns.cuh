// The outer levels of a long transform. A level splits every remainder so far 2^bits ways: a thread takes a column,
// the points at the same place in each of the parts, so its accesses are its warp's neighbours' and it needs no shared
// memory. Bound by memory bandwidth and the rate of instructions alike.
//
// Constants: kBits, the level's, and kWidthBits, those of the parts that it makes. Both may be abi::kDynamic, and the
// level then has up to kMostLevelBits. kColumns: 2 if a thread takes two neighbours, whose samples are aligned pairs.
#pragma once

#include "shapejit/common/order.cuh"
#include "shapejit/hyena_conv/sequences.cuh"
#include "shapejit/hyena_conv/spectra.cuh"

namespace shapejit {

struct Column {
  u32 spectrum;
  u32 remainder;  // that it is a column of
  u32 first;      // its first point's position in the spectrum
  u32 width_bits;

  __device__ __forceinline__ u32 apart() const { return 1U << width_bits; }
};

// Calls work.take<bits>(column) for this thread's columns in `count` spectra that have been split `depth` times.
template <class Work>
__device__ __forceinline__ void for_each_column(const Spectra& spectra, u32 count, u32 depth, u32 level_bits,
                                                const Work& work) {
  const u32 bits = extent<kBits>(level_bits);
  const u32 width_bits = extent<kWidthBits>(spectra.bits - depth - bits);
  wait_for_predecessor();
  admit_successor();
#pragma unroll 1
  for (u32 i = (blockIdx.x * kColumnThreads + threadIdx.x) * kColumns; i < count << (spectra.bits - bits);
       i += gridDim.x * kColumnThreads * kColumns) {
    const u32 remainder = i >> width_bits & ((1U << depth) - 1);
    const Column column{i >> (width_bits + depth), remainder,
                        remainder << (width_bits + bits) | (i & ((1U << width_bits) - 1)), width_bits};
    if constexpr (kBits != abi::kDynamic) {
      work.template take<kBits>(column);
    } else {
      static_assert(kMostLevelBits == 4);
      if (bits == 1) work.template take<1>(column);
      if (bits == 2) work.template take<2>(column);
      if (bits == 3) work.template take<3>(column);
      if (bits == 4) work.template take<4>(column);
    }
  }
}

// A thread's samples of one row. With one column, the second is unused.
template <class Sample>
using Samples = Pack<Sample, 2>;

// `line` starts at the column's first sample.
template <class Sample, int N, bool Aligned>
__device__ __forceinline__ void load_samples(Samples<Sample> (&rows)[N], const Line<Sample, Aligned>& line,
                                             const Column& column) {
  static_assert(Aligned == (kColumns == 2));
  const auto* next = reinterpret_cast<const BitsOf<Sample>*>(line.data);
#pragma unroll
  for (int i = 0; i < N; ++i, next += column.apart() * line.stride) {
    rows[i] = {};
    if (line.has(i * column.apart()))
      rows[i] = Aligned ? *reinterpret_cast<const Samples<Sample>*>(next) : Samples<Sample>{*next};
  }
}

// A thread's points: row after row.
template <int Bits>
using ColumnPoints = Complex[kColumns << Bits];

template <int Bits>
__device__ __forceinline__ void load_column(ColumnPoints<Bits>& x, const Spectra& spectra, const Column& column) {
  const auto* first = points_of<kColumns>(spectra, column.spectrum, column.first);
#pragma unroll
  for (int i = 0; i < 1 << Bits; ++i) first[i * (column.apart() / kColumns)].load(x + i * kColumns);
}

template <int N>
__device__ __forceinline__ void store_column(const Spectra& spectra, const Column& column, const Complex (&x)[N]) {
  auto* first = points_of<kColumns>(spectra, column.spectrum, column.first);
#pragma unroll
  for (int i = 0; i < N / kColumns; ++i) first[i * (column.apart() / kColumns)].store(x + i * kColumns);
}

}  // namespace shapejit
