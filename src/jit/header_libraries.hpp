// Tells a library of headers, such as CUTLASS, from a template's own headers.
#pragma once

#include <filesystem>
#include <vector>

#include "jit/program.hpp"

namespace shapejit::detail {

// The real paths of those include paths from which the program reaches more than 1 MiB. None is within another.
std::vector<std::filesystem::path> header_libraries(const Program& program);

// Both paths must be real.
bool is_in_any(const std::filesystem::path& file, const std::vector<std::filesystem::path>& folders);

}  // namespace shapejit::detail
