// All that CUDA declares without an #include, beyond cuda.hpp. Only templates that need it pay for it.
#pragma once

#include "shapejit/common/emulator/cuda.hpp"
#include "shapejit/common/emulator/library/integers.hpp"
#include "shapejit/common/emulator/library/math.hpp"
#include "shapejit/common/emulator/library/memory.hpp"
#include "shapejit/common/emulator/library/rounding.hpp"
#include "shapejit/common/emulator/library/vectors.hpp"
#include "shapejit/common/emulator/library/warp.hpp"

// Shared headers ask these whether they may use all of the above. NVIDIA's own do not see them.
#define __CUDACC__ 1
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0

#define __managed__
#define __inline_hint__
#define __maxnreg__(registers)
#define __builtin_align__(bytes) __align__(bytes)
#define __builtin_assume(condition) static_cast<void>(0)

using ptrdiff_t = __PTRDIFF_TYPE__;
using clock_t = long;
using ushort = unsigned short;
using uint = unsigned;
using ulong = unsigned long;
#ifndef NULL
#define NULL __null
#endif

// The C library's assert ends here too.
extern "C" [[noreturn]] void __assert_fail(const char* condition, const char* file, unsigned line,
                                           const char*) noexcept {
  shapejit::emulator::fail(shapejit::emulator::Failure::fault, "failed the assertion `%s` at %s:%u", condition, file,
                           line);
}
#ifdef NDEBUG
#define assert(...) static_cast<void>(0)
#else
#define assert(...) ((__VA_ARGS__) ? static_cast<void>(0) : __assert_fail(#__VA_ARGS__, __FILE__, __LINE__, ""))
#endif

[[noreturn]] inline void __trap(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  shapejit::emulator::fail(shapejit::emulator::Failure::fault, "called __trap at %s:%d", file, line);
}
inline void __brkpt(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { __trap(file, line); }
inline void __prof_trigger(int) {}

// A cycle takes a nanosecond.
inline long long clock64() { return static_cast<long long>(shapejit::emulator::self->runtime->nanoseconds()); }
extern "C" inline clock_t clock() noexcept { return clock64(); }

// A launch ends before the next one starts.
inline void cudaGridDependencySynchronize() {}
inline void cudaTriggerProgrammaticLaunchCompletion() {}
