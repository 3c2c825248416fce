// Copies one strided array into another of the same sizes. Neighbouring threads take neighbouring units, 16 bytes
// each where both layouts allow. Bound by memory bandwidth.
//
// Constants: T, kSize0, kSize1, kSize2, kToLayout, kFromLayout (both strided or neither), kThreads, kUnitsPerThread;
// kPacks: `from` is strided, and `to` is workspace whose rows are to be padded with zeros to whole chunks.
#include "shapejit/common/order.cuh"
#include "shapejit/common/view.cuh"

using namespace shapejit;

using To = Array3<T, kToLayout, kSize0, kSize1, kSize2>;
using From = Array3<T, kFromLayout, kSize0, kSize1, kSize2>;

template <class Index>
__device__ __forceinline__ void copy_all(const To& to, const From& from) {
  constexpr Index kUnitsPerBlock = kThreads * kUnitsPerThread;
  const auto units = static_cast<Index>(from.units());
  for (Index first = blockIdx.x * kUnitsPerBlock; first < units; first += gridDim.x * kUnitsPerBlock) {
    copy_units<From::Unit, Index>([&](Index i) { return to.unit(i); }, [&](Index i) { return from.unit(i); },
                                  first + threadIdx.x, kThreads, least(first + kUnitsPerBlock, units));
  }
}

// A thread gathers each chunk of a row of `to`, so it divides once for the chunk and not once for each element. Where
// `from` is transposed, a warp takes two chunks of each of 16 rows, so that it both reads and writes whole sectors.
template <class Index>
__device__ __forceinline__ void pack_all(const To& to, const From& from) {
  using Bits = BitsOf<T>;
  const bool transposed = from.stride(0) == 1 && from.stride(2) > 1;
  const auto rows = static_cast<Index>(from.size(0));
  const auto width = static_cast<Index>(from.size(2));
  const auto per_row = static_cast<Index>(ceil_div<i64>(from.size(1) * from.size(2), kChunkElements<T>));
  const Index places = rows * (per_row + (transposed ? per_row % 2 : 0));
#pragma unroll 1
  for (Index i = blockIdx.x * kThreads + threadIdx.x; i < places; i += gridDim.x * kThreads) {
    const Index row = transposed ? i / 2 % rows : i / per_row;
    const Index chunk = transposed ? i / 2 / rows * 2 + i % 2 : i % per_row;
    if (chunk >= per_row) continue;
    Index shard = chunk * kChunkElements<T> / width;
    Index column = chunk * kChunkElements<T> % width;
    const T* source = from.at(row, shard, column);
    Bits values[kChunkElements<T>];
#pragma unroll
    for (Bits& value : values) {
      value = shard < static_cast<Index>(from.size(1)) ? *reinterpret_cast<const Bits*>(source) : 0;
      const bool last = ++column == width;
      source += last ? from.stride(1) - (from.size(2) - 1) * from.stride(2) : from.stride(2);
      shard += last ? 1 : 0;
      column = last ? 0 : column;
    }
    static_cast<Chunk*>(to.view.data)[row * per_row + chunk] = bit_cast<Chunk>(values);
  }
}

__global__ void __launch_bounds__(kThreads) copy(const To to, const From from) {
  wait_for_predecessor();
  admit_successor();
  // Dividing 64-bit numbers would take longer than the copy.
  const bool few = sizeof(From::Index) == 4 || from.units() < 1U << 31;
  if constexpr (kPacks) {
    few ? pack_all<u32>(to, from) : pack_all<u64>(to, from);
  } else {
    few ? copy_all<u32>(to, from) : copy_all<u64>(to, from);
  }
}
