// CUDA's keywords and the intrinsics that most kernels need, for the host compiler. The emulator puts this before every
// template. It includes no standard header, which would triple the time of a compile, and library/ has the rest of
// CUDA. Each name here has all its overloads, so a template that compiles without library/ means the same with it.
//
// The build writes a digest of this folder here, which puts library/ into every key: @EMULATOR_DIGEST@
#pragma once

#include "shapejit/common/emulator/half.hpp"
#include "shapejit/common/emulator/thread.hpp"

#define SHAPEJIT_EMULATOR 1
// The last architecture for which kernels seldom reach for what the emulator lacks.
#ifndef SHAPEJIT_EMULATOR_TAKES_HOST_BRANCHES
#define __CUDA_ARCH__ 800
#endif
#define __global__
#define __device__
#define __host__
#define __constant__ __attribute__((used, retain))  // the host may write it
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
#ifdef SHAPEJIT_EMULATOR_REWRITES
#define __shared__ __shared__
#else
#define __launch_bounds__(...)
// One block at a time runs on an OS thread. Kernels count on the alignment that a GPU happens to give.
#define __shared__ thread_local __attribute__((aligned(16)))
#endif
#define threadIdx (::shapejit::emulator::self->thread_index)
using shapejit::emulator::blockDim, shapejit::emulator::blockIdx, shapejit::emulator::gridDim;

using size_t = decltype(sizeof(0));
inline constexpr int warpSize = 32;

extern "C" {
void* memcpy(void*, const void*, size_t) noexcept;
void* memset(void*, int, size_t) noexcept;
float fabsf(float) noexcept, sqrtf(float) noexcept, expf(float) noexcept, exp2f(float) noexcept;
float logf(float) noexcept, log2f(float) noexcept, sinf(float) noexcept, cosf(float) noexcept;
float tanhf(float) noexcept, erff(float) noexcept, floorf(float) noexcept, ceilf(float) noexcept;
float fminf(float, float) noexcept, fmaxf(float, float) noexcept, powf(float, float) noexcept;
float fmaf(float, float, float) noexcept;
void sincosf(float, float*, float*) noexcept;
}

extern "C" inline int printf(const char* format, ...) {
  __builtin_va_list arguments;
  __builtin_va_start(arguments, format);
  const int result = shapejit::emulator::self->runtime->print(format, arguments);
  __builtin_va_end(arguments);
  return result;
}

inline void __syncthreads() { shapejit::emulator::sync_block(false); }
inline int __syncthreads_count(int vote) { return shapejit::emulator::sync_block(vote != 0); }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(vote == 0) == 0; }
inline void __syncwarp(unsigned mask = ~0U) {
  shapejit::emulator::across_warp(mask, &mask, [](void* const*) {});
}
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) { shapejit::emulator::pause(); }

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return shapejit::emulator::shuffle(mask, value, (shapejit::emulator::self->lane & -width) | (source & (width - 1)));
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance, int width = warpSize) {
  const int lane = shapejit::emulator::self->lane;
  return shapejit::emulator::shuffle(mask, value, (lane ^ distance) / width <= lane / width ? lane ^ distance : lane);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, int distance, int width = warpSize) {
  const int lane = shapejit::emulator::self->lane;
  return shapejit::emulator::shuffle(mask, value, lane % width + distance < width ? lane + distance : lane);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance, int width = warpSize) {
  const int lane = shapejit::emulator::self->lane;
  return shapejit::emulator::shuffle(mask, value, lane % width >= distance ? lane - distance : lane);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  unsigned votes = vote != 0;
  shapejit::emulator::across_warp(mask, &votes, [](void* const* lanes) {
    unsigned all = 0;
    for (int i = 0; i < warpSize; ++i) all |= lanes[i] != nullptr ? *static_cast<unsigned*>(lanes[i]) << i : 0;
    for (int i = 0; i < warpSize; ++i) {
      if (lanes[i] != nullptr) *static_cast<unsigned*>(lanes[i]) = all;
    }
  });
  return votes;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote == 0) == 0; }

#define SHAPEJIT_ATOMIC(name, result)                                                                               \
  template <class T>                                                                                                \
  T name(T* address, typename shapejit::emulator::Same<T>::type value) {                                            \
    return shapejit::emulator::update_atomically(address, [value]([[maybe_unused]] T old) -> T { return result; }); \
  }
SHAPEJIT_ATOMIC(atomicAdd, old + value)
SHAPEJIT_ATOMIC(atomicSub, old - value)
SHAPEJIT_ATOMIC(atomicMin, old < value ? old : value)
SHAPEJIT_ATOMIC(atomicMax, old > value ? old : value)
SHAPEJIT_ATOMIC(atomicAnd, (old & value))
SHAPEJIT_ATOMIC(atomicOr, old | value)
SHAPEJIT_ATOMIC(atomicExch, value)
#undef SHAPEJIT_ATOMIC

template <class T>
T atomicCAS(T* address, typename shapejit::emulator::Same<T>::type expected,
            typename shapejit::emulator::Same<T>::type value) {
  return shapejit::emulator::update_atomically(address, [=](T old) { return old == expected ? value : old; });
}

template <class T>
T __ldg(const T* address) {
  return *address;
}
// As fmin and fmax do, these prefer a number to a NaN.
template <class A, class B>
constexpr auto min(A a, B b) {
  return a < b || b != b ? a : b;
}
template <class A, class B>
constexpr auto max(A a, B b) {
  return a < b || a != a ? b : a;
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clz(int bits) { return bits == 0 ? 32 : __builtin_clz(bits); }
inline unsigned __brev(unsigned bits) {
  bits = __builtin_bswap32(bits);
  bits = (bits & 0x0f0f0f0fU) << 4 | (bits >> 4 & 0x0f0f0f0fU);
  bits = (bits & 0x33333333U) << 2 | (bits >> 2 & 0x33333333U);
  return (bits & 0x55555555U) << 1 | (bits >> 1 & 0x55555555U);
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long bytes = static_cast<unsigned long long>(high) << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= static_cast<unsigned>(bytes >> (selector >> 4 * i & 7) * 8 & 0xff) << 8 * i;
  return result;
}
// Reduced to a quarter turn first, so that whole quarters are exact.
extern "C" inline void sincospi(double half_turns, double* sine, double* cosine) noexcept {
  int quarters = 0;
  const double angle = __builtin_remquo(half_turns, 0.5, &quarters) * 3.14159265358979323846;
  const double s = __builtin_sin(angle), c = __builtin_cos(angle);
  const double cycle[4] = {s, c, 0 - s, 0 - c};
  *sine = cycle[quarters & 3];
  *cosine = cycle[(quarters + 1) & 3];
}
extern "C" inline void sincospif(float half_turns, float* sine, float* cosine) noexcept {
  double s, c;
  sincospi(half_turns, &s, &c);
  *sine = static_cast<float>(s);
  *cosine = static_cast<float>(c);
}
#define __sincosf(angle, sine, cosine) sincosf(angle, sine, cosine)
extern "C" inline float rsqrtf(float value) noexcept { return 1.0F / sqrtf(value); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

#define SHAPEJIT_VECTORS(name, T)                            \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };         \
  struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };   \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
SHAPEJIT_VECTORS(float, float)
SHAPEJIT_VECTORS(int, int)
SHAPEJIT_VECTORS(uint, unsigned)
#undef SHAPEJIT_VECTORS
