// The atomics that cuda.hpp lacks, accesses with cache hints, and the heap.
#pragma once

#include "shapejit/common/emulator/library/vectors.hpp"

template <class T>
T atomicXor(T* address, typename shapejit::emulator::Same<T>::type value) {
  return shapejit::emulator::update_atomically(address, [=](T old) { return old ^ value; });
}
inline unsigned atomicInc(unsigned* address, unsigned limit) {
  return shapejit::emulator::update_atomically(address, [=](unsigned old) { return old >= limit ? 0 : old + 1; });
}
inline unsigned atomicDec(unsigned* address, unsigned limit) {
  return shapejit::emulator::update_atomically(address,
                                               [=](unsigned old) { return old == 0 || old > limit ? limit : old - 1; });
}

// Atomic in each element, not as a whole.
inline float2 atomicAdd(float2* to, float2 value) { return {atomicAdd(&to->x, value.x), atomicAdd(&to->y, value.y)}; }
inline float4 atomicAdd(float4* to, float4 value) {
  return {atomicAdd(&to->x, value.x), atomicAdd(&to->y, value.y), atomicAdd(&to->z, value.z),
          atomicAdd(&to->w, value.w)};
}

#define SHAPEJIT_SCOPE(name, scope)                \
  template <class T, class... Values>              \
  T name##_##scope(T* address, Values... values) { \
    return name(address, values...);               \
  }
#define SHAPEJIT_SCOPES(name) SHAPEJIT_SCOPE(atomic##name, block) SHAPEJIT_SCOPE(atomic##name, system)
// The fences make a loop of these see another block's stores.
#define SHAPEJIT_LOAD(name)                  \
  template <class T>                         \
  T name(const T* address) {                 \
    __atomic_signal_fence(__ATOMIC_SEQ_CST); \
    return *address;                         \
  }
#define SHAPEJIT_STORE(name)                                                \
  template <class T>                                                        \
  void name(T* address, typename shapejit::emulator::Same<T>::type value) { \
    *address = value;                                                       \
    __atomic_signal_fence(__ATOMIC_SEQ_CST);                                \
  }
// clang-format off
SHAPEJIT_SCOPES(Add) SHAPEJIT_SCOPES(Sub) SHAPEJIT_SCOPES(Min) SHAPEJIT_SCOPES(Max) SHAPEJIT_SCOPES(And)
SHAPEJIT_SCOPES(Or) SHAPEJIT_SCOPES(Xor) SHAPEJIT_SCOPES(Inc) SHAPEJIT_SCOPES(Dec) SHAPEJIT_SCOPES(Exch)
SHAPEJIT_SCOPES(CAS)
SHAPEJIT_LOAD(__ldca) SHAPEJIT_LOAD(__ldcg) SHAPEJIT_LOAD(__ldcs) SHAPEJIT_LOAD(__ldcv) SHAPEJIT_LOAD(__ldlu)
SHAPEJIT_STORE(__stcg) SHAPEJIT_STORE(__stcs) SHAPEJIT_STORE(__stwb) SHAPEJIT_STORE(__stwt)
#undef SHAPEJIT_LOAD
#undef SHAPEJIT_SCOPE
#undef SHAPEJIT_SCOPES
#undef SHAPEJIT_STORE

extern "C" void* malloc(size_t) noexcept;
extern "C" void free(void*) noexcept;
// clang-format on

// An address is the same in every space. Kernels convert them mostly for inline PTX, which they may never reach.
#define SHAPEJIT_SPACE(space)                                                                                \
  inline size_t __cvta_generic_to_##space(const void* address) { return reinterpret_cast<size_t>(address); } \
  inline void* __cvta_##space##_to_generic(size_t address) { return reinterpret_cast<void*>(address); }
SHAPEJIT_SPACE(global)
SHAPEJIT_SPACE(shared)
SHAPEJIT_SPACE(constant)
SHAPEJIT_SPACE(local)
#undef SHAPEJIT_SPACE
