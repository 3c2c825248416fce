#include "jit/includes.hpp"

#include <filesystem>

#include "core/files.hpp"
#include "jit/templates.hpp"

namespace shapejit::detail {
namespace {

namespace fs = std::filesystem;

std::string_view skip_blanks(std::string_view line) {
  return line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
}

// The text between the first pair of quotes or angle brackets of each #include and #define.
std::vector<std::string> header_names(std::string_view source) {
  std::vector<std::string> names;
  for (auto at = source.find('#'); at != std::string_view::npos; at = source.find('#', at + 1)) {
    auto end = source.find('\n', at);
    while (end != std::string_view::npos && source[end - 1] == '\\') end = source.find('\n', end + 1);
    const std::string_view line = skip_blanks(source.substr(at + 1, end - at - 1));
    if (!line.starts_with("include") && !line.starts_with("define")) continue;
    const auto open = line.find_first_of("\"<");
    if (open == std::string_view::npos) continue;
    const auto close = line.find(line[open] == '<' ? '>' : '"', open + 1);
    if (close != std::string_view::npos) names.emplace_back(line.substr(open + 1, close - open - 1));
  }
  return names;
}

struct Search {
  const std::map<std::string, std::string>& headers;
  const std::vector<std::string>& include_paths;
  Includes found{};
  std::set<fs::path> scanned{};
  std::set<std::pair<std::string, fs::path>> reached{};

  void scan(std::string_view source, const fs::path& folder) {
    for (const std::string& name : header_names(source)) {
      if (!visit_memory(name)) visit_disk(name, folder);
    }
  }

  bool visit_memory(const std::string& name) {
    const auto add = [&](std::string_view text) {
      if (found.from_memory.emplace(name, text).second) scan(text, {});
      return true;
    };
    if (const auto given = headers.find(name); given != headers.end()) return add(given->second);
    for (const TemplateFile& file : template_files()) {
      if (file.name == name) return add(file.text);
    }
    return false;
  }

  // Takes every match, not only the first, so the compiler's order of search does not matter.
  void visit_disk(const std::string& name, const fs::path& folder) {
    std::vector<fs::path> candidates;
    if (!folder.empty() || name.starts_with('/')) candidates.push_back(folder / name);
    for (const std::string& path : include_paths) candidates.push_back(fs::path(path) / name);
    for (const fs::path& candidate : candidates) {
      std::error_code missing;
      const fs::path real = fs::canonical(candidate, missing);
      if (missing || !reached.emplace(name, candidate).second) continue;
      const auto text = read_file(real);
      if (!text) continue;
      found.paths.push_back(candidate);
      if (found.named.emplace(name, real).second) found.from_disk.emplace_back(name, *text);
      if (scanned.insert(real).second) scan(*text, candidate.parent_path());
    }
  }
};

}  // namespace

Includes find_includes(std::string_view source, const std::map<std::string, std::string>& headers,
                       const std::vector<std::string>& include_paths) {
  Search search{.headers = headers, .include_paths = include_paths};
  search.scan(source, {});
  return std::move(search.found);
}

}  // namespace shapejit::detail
