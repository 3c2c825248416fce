// Where NVIDIA's libraries and headers may be.
#pragma once

#include <filesystem>
#include <vector>

namespace shapejit::detail {

// The folders of the headers that a user's template may include: the toolkit's, CCCL's, CUTLASS's and MathDx's. Each
// comes from the first toolkit or wheel that has it, starting with `preferred`.
std::vector<std::filesystem::path> toolkit_headers(const std::filesystem::path& preferred);

// The folders of NVIDIA's wheels that are installed beside the Python package that holds the file `binary`, if any
// does.
std::vector<std::filesystem::path> wheels_beside(const std::filesystem::path& binary);

// LD_LIBRARY_PATH, the chosen toolkits, NVIDIA's wheels beside the Python package, an empty path that leaves the search
// to the loader, and the other toolkits.
std::vector<std::filesystem::path> library_folders();

}  // namespace shapejit::detail
