// Compiles for profilers and debuggers, which read a kernel's source from files.
#pragma once

#include <filesystem>

#include "core/binary.hpp"
#include "jit/program.hpp"

namespace shapejit::detail {

// Keeps the specialised source, its headers from memory and the binary in a folder of their own under `root`, an
// absolute path. The binary has line information that names those files, so it must not enter a cache or a bundle.
Binary compile_for_debugging(Program program, const std::filesystem::path& root);

}  // namespace shapejit::detail
