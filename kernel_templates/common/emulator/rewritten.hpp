// What the emulator puts in the place of the CUDA that no macro can turn into C++.
#pragma once

#include "shapejit/common/emulator/thread.hpp"

namespace shapejit::emulator {

// An `extern __shared__` array becomes a pointer, which starts as this.
struct DynamicShared {
  template <class T>
  operator T*() const {
    return static_cast<T*>(self->shared);
  }
};

// Outside a function the pointer is thread-local, and one of these sets it whenever a thread starts.
struct SharedBinding {
  static inline const SharedBinding* last = nullptr;

  explicit SharedBinding(void (*set)()) : bind(set), before(last) { last = this; }

  static void bind_all() {
    for (const SharedBinding* binding = last; binding != nullptr; binding = binding->before) binding->bind();
  }

  void (*bind)();
  const SharedBinding* before;
};

// Begins a kernel that has __launch_bounds__.
inline void check_launch_bounds(long long most, long long /*blocks*/ = 0, long long /*cluster*/ = 0) {
  const Index3 size = self->block_size;
  if (most > 0 && size.x * size.y * size.z > most) {
    fail(Failure::refused,
         "the block is (%u, %u, %u), but this kernel takes 1 to %lld threads, by its __launch_bounds__", size.x, size.y,
         size.z, most);
  }
}

// Stands for an asm statement.
inline void reach_ptx(const char* instructions, const char* file, int line) {
  // libcu++'s host side waits in a loop that would never let another thread of the block run.
  if (__builtin_strcmp(instructions, "pause") == 0 || __builtin_strcmp(instructions, "yield") == 0)
    fail(Failure::unserved, "waits in %s, which the emulator cannot run; run this kernel on a GPU",
         "a barrier, pipeline or semaphore of libcu++");
  fail(Failure::unserved,
       "reached inline PTX at %s:%d, which the emulator cannot run: `%.120s`; run this kernel on a GPU, or give the "
       "statement a twin under #ifdef SHAPEJIT_EMULATOR",
       file, line, instructions);
}

}  // namespace shapejit::emulator
