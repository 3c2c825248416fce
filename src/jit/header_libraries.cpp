#include "jit/header_libraries.hpp"

#include <algorithm>
#include <set>

namespace shapejit::detail {

namespace fs = std::filesystem;

bool is_in_any(const fs::path& file, const std::vector<fs::path>& folders) {
  return std::ranges::any_of(folders, [&](const fs::path& folder) {
    return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
  });
}

std::vector<fs::path> header_libraries(const Program& program) {
  constexpr std::uintmax_t kMostOwnBytes = 1 << 20;
  std::error_code missing;
  std::map<fs::path, std::uintmax_t> reached;
  for (const std::string& path : program.include_paths) {
    if (const fs::path real = fs::canonical(path, missing); !missing) reached[real] = 0;
  }
  std::set<fs::path> files;
  for (const std::string& file : program.files) files.insert(fs::canonical(file, missing));
  for (const fs::path& file : files) {
    // A folder sorts before those within it, and the innermost gets the file.
    const auto holds = [&](const auto& folder) { return is_in_any(file, {folder.first}); };
    const auto folder = std::find_if(reached.rbegin(), reached.rend(), holds);
    const std::uintmax_t bytes = fs::file_size(file, missing);
    if (folder != reached.rend() && !missing) folder->second += bytes;
  }
  std::vector<fs::path> libraries;
  for (const auto& [folder, bytes] : reached) {
    if (bytes > kMostOwnBytes && !is_in_any(folder, libraries)) libraries.push_back(folder);
  }
  return libraries;
}

}  // namespace shapejit::detail
