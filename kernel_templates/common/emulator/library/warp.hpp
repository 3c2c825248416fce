// A warp's matches and reductions, and its set of active lanes.
#pragma once

#include "shapejit/common/emulator/cuda.hpp"

namespace shapejit::emulator {

// What each lane of `mask` holds. Lanes that have ended are not `present`.
template <class T>
struct Gathered {
  unsigned present;
  T values[warpSize];
};

template <class T>
Gathered<T> gather(unsigned mask, T value) {
  Gathered<T> mine{0, {value}};
  across_warp(mask, &mine, [](void* const* lanes) {
    Gathered<T> all{};
    for (int i = 0; i < warpSize; ++i) {
      if (lanes[i] == nullptr) continue;
      all.present |= 1U << i;
      all.values[i] = static_cast<Gathered<T>*>(lanes[i])->values[0];
    }
    for (int i = 0; i < warpSize; ++i) {
      if (lanes[i] != nullptr) *static_cast<Gathered<T>*>(lanes[i]) = all;
    }
  });
  return mine;
}

}  // namespace shapejit::emulator

// Lanes count as active together when they come to the same line, and no other lane can go on.
inline unsigned __activemask(unsigned line = __builtin_LINE()) {
  shapejit::emulator::Thread* thread = shapejit::emulator::self;
  const unsigned lanes = thread->runtime->converge(thread, line);
  shapejit::emulator::self = thread;
  return lanes;
}

inline int __uni_sync(unsigned mask, int vote) { return __all_sync(mask, vote) | __all_sync(mask, vote == 0); }

template <class T>
unsigned __match_any_sync(unsigned mask, T value) {
  const auto all = shapejit::emulator::gather(mask, value);
  unsigned same = 0;
  for (int i = 0; i < warpSize; ++i) same |= unsigned{__builtin_memcmp(all.values + i, &value, sizeof(T)) == 0} << i;
  return same & all.present;
}

template <class T>
unsigned __match_all_sync(unsigned mask, T value, int* matched) {
  const unsigned same = __match_any_sync(mask, value);
  *matched = same == __ballot_sync(mask, 1);
  return *matched ? mask : 0;
}

#define SHAPEJIT_REDUCTION(name, T, result)                                               \
  template <class U = T>                                                                  \
  T __reduce_##name##_sync(unsigned mask, T value) {                                      \
    const auto all = shapejit::emulator::gather<U>(mask, value);                          \
    T a = value;                                                                          \
    for (int i = 0; i < warpSize; ++i) {                                                  \
      const T b = all.values[i];                                                          \
      if ((all.present >> i & 1) != 0 && i != shapejit::emulator::self->lane) a = result; \
    }                                                                                     \
    return a;                                                                             \
  }
SHAPEJIT_REDUCTION(add, int, 0U + a + b)
SHAPEJIT_REDUCTION(min, int, min(a, b))
SHAPEJIT_REDUCTION(max, int, max(a, b))
SHAPEJIT_REDUCTION(add, unsigned, a + b)
SHAPEJIT_REDUCTION(min, unsigned, min(a, b))
SHAPEJIT_REDUCTION(max, unsigned, max(a, b))
SHAPEJIT_REDUCTION(and, unsigned, (a & b))
SHAPEJIT_REDUCTION(or, unsigned, a | b)
SHAPEJIT_REDUCTION(xor, unsigned, a ^ b)
#undef SHAPEJIT_REDUCTION
