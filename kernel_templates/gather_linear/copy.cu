// Copies one strided array into another of the same sizes. Neighbouring threads take neighbouring units, 16 bytes
// each where both layouts allow. Bound by memory bandwidth.
//
// Constants: T, kSize0, kSize1, kSize2, kToLayout, kFromLayout (both strided or neither), kThreads, kUnitsPerThread;
// kClearsGaps: whether to put zeros between the rows of `to`, which are contiguous.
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

__device__ __forceinline__ void clear_gaps(const To& to) {
#pragma unroll 1
  for (i64 row = blockIdx.x * kThreads + threadIdx.x; row < to.size(0); row += gridDim.x * kThreads) {
#pragma unroll 1
    for (i64 column = to.size(1) * to.size(2); column < to.stride(0); ++column) *to.at(row, 0, column) = T{};
  }
}

__global__ void __launch_bounds__(kThreads) copy(const To to, const From from) {
  wait_for_predecessor();
  admit_successor();
  if (kClearsGaps) clear_gaps(to);
  // Dividing 64-bit numbers would take longer than the copy.
  if (sizeof(From::Index) == 4 || from.units() < 1U << 31) return copy_all<u32>(to, from);
  copy_all<u64>(to, from);
}
