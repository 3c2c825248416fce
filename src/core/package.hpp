// The Python package that this code was installed in, if any.
#pragma once

#include <filesystem>
#include <optional>

namespace shapejit::detail {

// The library, the Python module or the program that holds this code. Empty if that cannot be told.
std::filesystem::path own_binary();

// The package's folder.
std::optional<std::filesystem::path> package_holding(const std::filesystem::path& binary);

}  // namespace shapejit::detail
