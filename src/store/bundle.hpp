// A folder of precompiled kernels, which only `precompile` writes. docs/deploying.md describes it.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/recent_keys.hpp"
#include "store/entry.hpp"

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

// `cause`, from why_unreadable, with what to do about it.
std::string unreadable_bundle(const std::filesystem::path& folder, const std::string& cause);

// None if there is simply no such file. Throws if it cannot be read.
std::optional<std::string> read_from_bundle(const std::filesystem::path& folder, const std::filesystem::path& file);

class Bundle {
 public:
  // Throws for a folder that is no bundle, or cannot be trusted.
  Bundle(const std::string& folder, const std::string& own_release);

  [[nodiscard]] const std::filesystem::path& root() const { return root_; }

  // Warns, once for each, of an entry that is damaged, cannot be read, or was built from other source by another
  // release.
  std::optional<Binary> find(const EntryName& name);

  // Why the entry cannot be read, and what to do; empty if it can, or is simply absent.
  [[nodiscard]] std::string obstacle_to(const EntryName& name) const;

 private:
  void warn_once(const EntryName& name, const std::string& flaw);

  std::filesystem::path root_;
  std::string release_;
  std::set<std::pair<std::string, std::string>> labels_;  // with their architectures; only of another release
  RecentKeys warned_;
};

// The one that a wheel brings, if this code came in such a wheel. Nobody has named it, so one that would be refused
// costs a warning and is null too.
std::unique_ptr<Bundle> packaged_bundle(const std::string& own_release);

}  // namespace shapejit::detail
