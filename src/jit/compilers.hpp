// The two ways from a Program to a Binary.
#pragma once

#include <string>

#include "core/binary.hpp"
#include "core/out_of_memory.hpp"
#include "jit/program.hpp"

namespace shapejit::detail {

Binary compile_with_nvrtc(const Program& program);
Binary compile_for_emulator(const Program& program);

// A user's source that does not compile as it is is tried again, adapted as adaptation.hpp says.
Binary compile_program(const Program& program);

// Whether NVRTC is open, and newer than the compiler of `binary`. Never opens it.
bool has_newer_nvrtc(const Binary& binary);

// The version and the path. Each throws if its compiler is missing.
std::string describe_nvrtc();
std::string describe_host_compiler();

}  // namespace shapejit::detail
