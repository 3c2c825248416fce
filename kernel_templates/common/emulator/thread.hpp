// What an emulated thread can ask of the emulator. CUDA's functions and the twins of instructions are made of these.
#pragma once

#include "shapejit/common/emulator/runtime.hpp"

// For the emulator's own code, where the checks of a template's accesses would only slow the compile.
#define SHAPEJIT_UNCHECKED __attribute__((no_sanitize("alignment")))

namespace shapejit::emulator {

// The running fiber. Whatever lets another one run sets it again afterwards.
inline thread_local Thread* self;
// Not macros, since structs have members of these names.
inline thread_local Index3 blockIdx, blockDim, gridDim;

SHAPEJIT_UNCHECKED inline void start(const Thread* thread) {
  blockIdx = thread->block_index;
  blockDim = thread->block_size;
  gridDim = thread->grid_size;
}

SHAPEJIT_UNCHECKED inline int sync_block(bool vote) {
  Thread* thread = self;
  const int votes = thread->runtime->sync_block(thread, vote);
  self = thread;
  return votes;
}

SHAPEJIT_UNCHECKED inline void across_warp(unsigned mask, void* state, WarpFunction function) {
  Thread* thread = self;
  thread->runtime->across_warp(thread, mask, state, function);
  self = thread;
}

SHAPEJIT_UNCHECKED inline void pause() {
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
  across_warp(mask, &mine, [](void* const* lanes) SHAPEJIT_UNCHECKED {
    for (int i = 0; i < 32; ++i) {
      auto* lane = static_cast<Lane*>(lanes[i]);
      if (lane != nullptr && lanes[lane->source] != nullptr)
        lane->taken = static_cast<Lane*>(lanes[lane->source])->given;
    }
  });
  return mine.taken;
}

template <class... Values>
[[noreturn]] void fail(Failure failure, const char* format, Values... values) {
  char words[512];
  __builtin_snprintf(words, sizeof(words), format, values...);
  self->runtime->fail(self, failure, words);
  __builtin_unreachable();
}

template <class Word, class T, class Update>
T update_word(T& target, Update update) {
  static_assert(sizeof(Word) == sizeof(T), "CUDA has no atomic operation of this size");
  auto* word = reinterpret_cast<Word*>(&target);
  for (Word seen = __atomic_load_n(word, __ATOMIC_RELAXED), next;;) {
    T old;
    __builtin_memcpy(&old, &seen, sizeof(T));
    const T updated = update(old);
    __builtin_memcpy(&next, &updated, sizeof(T));
    if (!__atomic_compare_exchange_n(word, &seen, next, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) continue;
    // A thread that keeps changing nothing is likely to wait for another.
    if (next == seen && ++self->idle_atomics % 64 == 0) pause();
    return old;
  }
}

template <class T, class Update>
T update_atomically(T* address, Update update) {
  if constexpr (sizeof(T) == 2)
    return update_word<unsigned short>(*address, update);
  else if constexpr (sizeof(T) == 4)
    return update_word<unsigned>(*address, update);
  else
    return update_word<unsigned long long>(*address, update);
}

template <class T>
struct Same {
  using type = T;
};

template <unsigned long... Index, class... Parameters>
SHAPEJIT_UNCHECKED void call_with(void (*kernel)(Parameters...), [[maybe_unused]] void* const* arguments) {
  if constexpr (sizeof...(Index) < sizeof...(Parameters)) {
    call_with<Index..., sizeof...(Index)>(kernel, arguments);
  } else {
    kernel(*static_cast<Parameters*>(arguments[Index])...);
  }
}

}  // namespace shapejit::emulator
