// CUDA's keywords and common intrinsics for the host compiler. The emulator puts this before every template. It
// includes no standard header, which would triple the time of a compile.
#pragma once

#include "shapejit/common/emulator/half.hpp"
#include "shapejit/common/emulator/runtime.hpp"

#define SHAPEJIT_EMULATOR 1
#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
// One block at a time runs on an OS thread.
#define __shared__ thread_local
#define threadIdx (::shapejit::emulator::self->thread_index)
#define blockIdx (::shapejit::emulator::self->block_index)
#define blockDim (::shapejit::emulator::self->block_size)
#define gridDim (::shapejit::emulator::self->grid_size)

using size_t = decltype(sizeof(0));
inline constexpr int warpSize = 32;

extern "C" {
void* memcpy(void*, const void*, size_t) noexcept;
void* memset(void*, int, size_t) noexcept;
int printf(const char*, ...);
float fabsf(float) noexcept, sqrtf(float) noexcept, expf(float) noexcept, exp2f(float) noexcept;
float logf(float) noexcept, log2f(float) noexcept, sinf(float) noexcept, cosf(float) noexcept;
float tanhf(float) noexcept, erff(float) noexcept, floorf(float) noexcept, ceilf(float) noexcept;
float fminf(float, float) noexcept, fmaxf(float, float) noexcept, powf(float, float) noexcept;
float fmaf(float, float, float) noexcept;
void sincosf(float, float*, float*) noexcept;
}

namespace shapejit::emulator {

// The running fiber. Whatever lets another one run sets it again afterwards.
inline thread_local Thread* self;

inline int sync_block(bool vote) {
  Thread* thread = self;
  const int votes = thread->runtime->sync_block(thread, vote);
  self = thread;
  return votes;
}

inline void across_warp(unsigned mask, void* state, WarpFunction function) {
  Thread* thread = self;
  thread->runtime->across_warp(thread, mask, state, function);
  self = thread;
}

inline void pause() {
  Thread* thread = self;
  thread->runtime->pause(thread);
  self = thread;
}

// Returns the value of lane `source`, or this lane's own if that one takes no part.
template <class T>
T shuffle(unsigned mask, T value, int source) {
  struct Lane {
    T given, taken;
    int source;
  } mine{value, value, source};
  across_warp(mask, &mine, [](void* const* lanes) {
    for (int i = 0; i < warpSize; ++i) {
      auto* lane = static_cast<Lane*>(lanes[i]);
      if (lane != nullptr && lanes[lane->source] != nullptr)
        lane->taken = static_cast<Lane*>(lanes[lane->source])->given;
    }
  });
  return mine.taken;
}

template <class T, class Update>
T update_atomically(T* address, Update update) {
  T seen;
  __atomic_load(address, &seen, __ATOMIC_RELAXED);
  for (T next = update(seen);
       !__atomic_compare_exchange(address, &seen, &next, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED);) {
    next = update(seen);
  }
  return seen;
}

template <class T>
struct Same {
  using type = T;
};

// Stands for `extern __shared__` arrays, whose declarations the emulator rewrites.
struct DynamicShared {
  template <class T>
  operator T*() const {
    return static_cast<T*>(self->shared);
  }
};

template <unsigned long... Index, class... Parameters>
void call_with(void (*kernel)(Parameters...), [[maybe_unused]] void* const* arguments) {
  if constexpr (sizeof...(Index) < sizeof...(Parameters)) {
    call_with<Index..., sizeof...(Index)>(kernel, arguments);
  } else {
    kernel(*static_cast<Parameters*>(arguments[Index])...);
  }
}

}  // namespace shapejit::emulator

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
template <class A, class B>
auto min(A a, B b) {
  return a < b ? a : b;
}
template <class A, class B>
auto max(A a, B b) {
  return a < b ? b : a;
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
inline void sincospif(float half_turns, float* sine, float* cosine) {
  *sine = static_cast<float>(__builtin_sin(half_turns * 3.14159265358979323846));
  *cosine = static_cast<float>(__builtin_cos(half_turns * 3.14159265358979323846));
}
#define __sincosf(angle, sine, cosine) sincosf(angle, sine, cosine)
inline float rsqrtf(float value) { return 1.0F / sqrtf(value); }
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
