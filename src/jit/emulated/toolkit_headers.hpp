// NVIDIA's headers as the emulator serves them: the toolkit's own where the host can compile them, and else stand-ins.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "jit/program.hpp"

namespace shapejit::detail {

// Whether the template includes a header that is not in memory.
bool includes_outside_headers(const Program& program);

// Writes into `folder` a header for each of NVIDIA's that the program names. Returns the toolkit's own folders, which
// must come later in the search.
std::vector<std::filesystem::path> write_toolkit_headers(const Program& program, const std::filesystem::path& folder);

// What the emulator lacks, if a compiler's errors are about that. Otherwise empty.
std::string what_is_lacking(const std::string& errors);

}  // namespace shapejit::detail
