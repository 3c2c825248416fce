// Turns what a GPU would not survive into a failure of the launch. This precedes each template of a user's, which is
// compiled with two of UBSan's checks and without its library. Every such compile pays for it, so the emulator does
// the work.
#pragma once

#include "shapejit/common/emulator/thread.hpp"

extern "C" {

[[gnu::used]] SHAPEJIT_UNCHECKED void __ubsan_handle_type_mismatch_v1(void* check, void* address) {
  shapejit::emulator::self->runtime->misaligned(shapejit::emulator::self, check, address);
}

[[gnu::used]] SHAPEJIT_UNCHECKED void __ubsan_handle_divrem_overflow(void* check, void*, void*) {
  shapejit::emulator::self->runtime->divided_by_zero(shapejit::emulator::self, check);
}

#if defined(__clang__) && defined(SHAPEJIT_EMULATOR_REWRITES)
[[gnu::used]] SHAPEJIT_UNCHECKED void shapejit_check_copy(const void* address, unsigned long alignment) {
  if ((reinterpret_cast<unsigned long>(address) & (alignment - 1)) != 0)
    shapejit::emulator::self->runtime->misaligned_copy(shapejit::emulator::self, alignment, address);
}
#endif

// The linker sorts sections by name, so these lie around the static shared memory. The emulator makes them fault.
[[gnu::visibility("default"), gnu::section(".tbss.0")]] thread_local char shapejit_margin_before[8192];
[[gnu::visibility("default"), gnu::section(".tbss.zzzzzz")]] thread_local char shapejit_margin_after[65536];
}
