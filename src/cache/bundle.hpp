// A folder of precompiled kernels, which only `precompile` writes. docs/deploying.md describes it.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cache/entry.hpp"
#include "core/recent_keys.hpp"

namespace shapejit::detail {

inline constexpr const char* kManifestFile = "bundle.json";
inline constexpr const char* kShapesFile = "shapes.jsonl";

struct Manifest {
  std::string release;  // see release_fingerprint
  std::vector<std::string> archs{};
  bool complete = false;
};

bool is_bundle(const std::filesystem::path& folder);

// Throws unless `folder` is a bundle of a format that this release reads.
Manifest read_manifest(const std::filesystem::path& folder);
std::string format_manifest(const Manifest& manifest);

class Bundle {
 public:
  // Throws for a folder that is no bundle, or cannot be trusted.
  Bundle(const std::string& folder, const std::string& own_release);

  [[nodiscard]] const std::filesystem::path& root() const { return root_; }

  // Warns, once for each, of an entry that is damaged or that another release built from other source.
  std::optional<Binary> find(const EntryName& name);

 private:
  void warn_once(const EntryName& name, const std::string& flaw);

  std::filesystem::path root_;
  std::string release_;
  std::set<std::pair<std::string, std::string>> labels_;  // with their architectures; only of another release
  RecentKeys warned_;
};

}  // namespace shapejit::detail
