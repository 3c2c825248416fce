// Answers the checks that the host compiler has put into a user's template. `check` is its description of one.
#pragma once

#include "common/emulator/runtime.hpp"

namespace shapejit::detail::emulated {

// These two return if a GPU would make the access.
void on_misaligned(emulator::Thread* thread, const void* check, const void* address);
void on_misaligned_copy(emulator::Thread* thread, unsigned long alignment, const void* address);
void on_division_by_zero(emulator::Thread* thread, const void* check);

}  // namespace shapejit::detail::emulated
