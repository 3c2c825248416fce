// Sums and maxima. Every lane of a warp calls those across it, and gets the result.
#pragma once

#include "shapejit/common/types.cuh"

namespace shapejit {

#ifdef SHAPEJIT_EMULATOR

template <u32 (*Join)(u32, u32)>
inline u32 join_across_warp(u32 value) {
  emulator::across_warp(~0U, &value, [](void* const* all) {
    u32 joined = 0;
    for (int lane = 0; lane < warpSize; ++lane) joined = Join(joined, *static_cast<u32*>(all[lane]));
    for (int lane = 0; lane < warpSize; ++lane) *static_cast<u32*>(all[lane]) = joined;
  });
  return value;
}

inline u32 sum_of(u32 a, u32 b) { return a + b; }
inline u32 or_of(u32 a, u32 b) { return a | b; }

inline u32 add_across_warp(u32 value) { return join_across_warp<sum_of>(value); }
inline u32 or_across_warp(u32 value) { return join_across_warp<or_of>(value); }
inline u32 largest_across_warp(u32 value) { return join_across_warp<larger<u32>>(value); }
inline u32 smaller_halves(u32 a, u32 b) { return least(a >> 16, b >> 16) << 16 | least(a & 0xffff, b & 0xffff); }
inline u32 add_halves(u32 sum, u32 halves) { return sum + (halves >> 16) + (halves & 0xffff); }
inline float larger_or_nan(float a, float b) { return a != a || b != b ? bit_cast<float>(0x7fffffff) : fmaxf(a, b); }

#else

__device__ __forceinline__ u32 add_across_warp(u32 value) { return __reduce_add_sync(~0U, value); }
__device__ __forceinline__ u32 or_across_warp(u32 value) { return __reduce_or_sync(~0U, value); }
__device__ __forceinline__ u32 largest_across_warp(u32 value) { return __reduce_max_sync(~0U, value); }

// For words that hold two 16-bit numbers.
__device__ __forceinline__ u32 smaller_halves(u32 a, u32 b) { return __vminu2(a, b); }
__device__ __forceinline__ u32 add_halves(u32 sum, u32 halves) { return __dp2a_lo(halves, 0x0101U, sum); }

// Unlike fmaxf, it does not pass over a NaN.
__device__ __forceinline__ float larger_or_nan(float a, float b) {
  float larger;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
  return larger;
}

#endif

}  // namespace shapejit
