// The two ways from a Program to a Binary.
#pragma once

#include <filesystem>
#include <string>

#include "core/binary.hpp"
#include "jit/program.hpp"

namespace shapejit::detail {

Binary compile_with_nvrtc(const Program& program);
Binary compile_for_emulator(const Program& program);

// A user's source that does not compile as it is is tried again, adapted as adaptation.hpp says.
Binary compile_program(const Program& program);

// Keeps the specialised source, its headers from memory and the binary in a folder of their own under `root`, an
// absolute path. The binary has line information that names those files, so it must not enter a cache or a bundle.
Binary compile_for_debugging(Program program, const std::filesystem::path& root);

// Whether NVRTC is open, and newer than the compiler of `binary` but not than the driver. Never opens it.
bool has_newer_nvrtc(const Binary& binary);

// Whether `binary` is too new for the driver, and there is an NVRTC that is not.
bool needs_older_nvrtc(const Binary& binary);

// The version and the path. Each throws if its compiler is missing.
std::string describe_nvrtc();
std::string describe_host_compiler();

}  // namespace shapejit::detail
