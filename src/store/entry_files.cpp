// Which files of a cache or a bundle are shapejit's own, and evicting them.
#include <algorithm>

#include "core/arch.hpp"
#include "core/error.hpp"
#include "core/files.hpp"
#include "store/entry.hpp"

namespace shapejit::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::minutes kAbandonedAfter{10};

bool names_an_arch(const std::string& folder) {
  try {
    return parse_arch(folder).name() == folder;
  } catch (const Error&) {
    return false;
  }
}

// Of <label>-<key>.kernel, or of that with a partial file's ending.
std::optional<EntryFile> as_entry(const fs::path& file, const std::string& arch) {
  constexpr std::string_view kEnding = ".kernel";
  constexpr std::size_t kKeyDigits = 32;
  std::string name = file.filename();
  const auto suffix = name.rfind(kPartialSuffix);
  const bool partial = suffix != std::string::npos && name.size() == suffix + kPartialSuffix.size() + 6;
  if (partial) name.erase(suffix);
  if (!name.ends_with(kEnding) || name.size() < kKeyDigits + kEnding.size() + 2) return std::nullopt;
  const std::size_t dash = name.size() - kEnding.size() - kKeyDigits - 1;
  const std::string key = name.substr(dash + 1, kKeyDigits);
  if (name[dash] != '-' || key.find_first_not_of("0123456789abcdef") != std::string::npos) return std::nullopt;

  return EntryFile{.path = file,
                   .name = {.arch = arch, .label = name.substr(0, dash), .key = key},
                   .bytes = 0,
                   .used = {},
                   .partial = partial};
}

}  // namespace

std::vector<EntryFile> entry_files(const fs::path& root, Symlinks links, std::string* trouble) {
  const auto note = [&](const fs::path& path, int error) {
    if (trouble != nullptr && trouble->empty() && error != 0) *trouble = why_unreadable(path, error);
  };
  const auto children_of = [&](const fs::path& folder) {
    FolderListing listing = list_folder(folder);
    note(folder, listing.error);
    return std::move(listing.names);
  };
  const auto is_link = [](const fs::path& path) {
    std::error_code gone;
    return fs::is_symlink(path, gone);
  };
  std::vector<EntryFile> files;
  for (const std::string& arch : children_of(root)) {
    if (!names_an_arch(arch) || (links == Symlinks::skip && is_link(root / arch))) continue;
    for (const std::string& name : children_of(root / arch)) {
      auto entry = as_entry(root / arch / name, arch);
      if (!entry || (links == Symlinks::skip && is_link(entry->path))) continue;
      std::error_code error;
      entry->bytes = fs::file_size(entry->path, error);
      if (!error) entry->used = fs::last_write_time(entry->path, error);
      note(entry->path, error.value());
      if (!error || is_link(entry->path)) files.push_back(std::move(*entry));
    }
  }
  std::ranges::sort(files, {}, [](const EntryFile& file) { return std::tie(file.used, file.name.key); });
  return files;
}

Removal evict(const fs::path& root, std::uint64_t limit, fs::file_time_type cutoff, const fs::path& spared) {
  const std::vector<EntryFile> files = entry_files(root);
  Removal result;
  for (const EntryFile& file : files) result.kept_bytes += file.bytes;
  const auto abandoned = std::max(cutoff, fs::file_time_type::clock::now() - kAbandonedAfter);
  for (const EntryFile& file : files) {
    const bool goes = file.partial ? file.used < abandoned : result.kept_bytes > limit || file.used < cutoff;
    std::error_code error;
    if (goes && file.path != spared) fs::remove(file.path, error);
    if (!goes || file.path == spared || error) {
      ++result.kept;
      continue;
    }
    ++result.removed;
    result.removed_bytes += file.bytes;
    result.kept_bytes -= file.bytes;
  }
  return result;
}

}  // namespace shapejit::detail
