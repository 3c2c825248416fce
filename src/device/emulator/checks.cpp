#include "device/emulator/checks.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

#include "device/emulator/lane.hpp"

namespace shapejit::detail::emulated {
namespace {

// These two have the layout that UBSan's library reads, with GCC and with Clang.
struct CheckedLine {
  const char* file;
  unsigned line, column;
};
struct CheckedAccess {
  CheckedLine where;
  const char* type;  // its name follows four bytes of flags
  unsigned char log_alignment;
};

// On the stack, since a thread that fails is not unwound.
using Words = std::array<char, 512>;

void refuse_unless_aligned(emulator::Thread* thread, const char* what, unsigned long alignment, const void* address) {
  alignment = std::min(alignment, 16UL);  // of a GPU's widest access
  // A GPU keeps a thread's own arrays in registers, which have no alignment.
  if (reinterpret_cast<std::size_t>(address) % alignment == 0 || static_cast<Lane*>(thread)->fiber.is_on_stack(address))
    return;
  Words words{};
  std::snprintf(words.data(), words.size(),
                "made a misaligned access%.400s needs a multiple of %lu bytes, but the address is %p", what, alignment,
                address);
  thread->runtime->fail(thread, emulator::Failure::fault, words.data());
}

}  // namespace

void on_misaligned(emulator::Thread* thread, const void* check, const void* address) {
  const auto& access = *static_cast<const CheckedAccess*>(check);
  Words what{};
  std::snprintf(what.data(), what.size(), " at %s:%u: %s", access.where.file, access.where.line, access.type + 4);
  refuse_unless_aligned(thread, what.data(), 1UL << access.log_alignment, address);
}

void on_misaligned_copy(emulator::Thread* thread, unsigned long alignment, const void* address) {
  refuse_unless_aligned(thread, ": a vector or a struct", alignment, address);
}

void on_division_by_zero(emulator::Thread* thread, const void* check) {
  const auto& where = *static_cast<const CheckedLine*>(check);
  Words words{};
  std::snprintf(words.data(), words.size(), "divided an integer by zero at %s:%u", where.file, where.line);
  thread->runtime->fail(thread, emulator::Failure::fault, words.data());
}

}  // namespace shapejit::detail::emulated
