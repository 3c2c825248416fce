// Listing, verifying, pruning and clearing.
#include "core/error.hpp"
#include "deploy/required_kernels.hpp"
#include "shapejit/cache.hpp"
#include "store/bundle.hpp"
#include "store/entry.hpp"

namespace shapejit {
namespace detail {
namespace {

namespace fs = std::filesystem;
using EntryState = CacheEntry::State;

// A bundle's links are followed, since nothing here removes its files.
std::vector<EntryFile> files_in(const std::string& folder) {
  if (const int error = list_folder(folder).error; error != 0 && error != ENOENT)
    reject("the folder {} cannot be read: {}", folder, system_message(error));
  if (const fs::path inside = fs::path(folder) / "."; !ownership_of(inside) && errno == EACCES)
    reject("{}", why_unreadable(inside, EACCES));
  if (!is_bundle(folder)) return entry_files(folder);
  std::string trouble;
  std::vector<EntryFile> files = entry_files(folder, Symlinks::follow, &trouble);
  if (!trouble.empty()) reject("{}", unreadable_bundle(folder, trouble));
  return files;
}

CacheEntry summary_of(const EntryFile& file) {
  return {.path = file.path,
          .arch = file.name.arch,
          .label = file.name.label,
          .bytes = file.bytes,
          .unused_for = fs::file_time_type::clock::now() - file.used,
          .state = file.partial ? EntryState::partial : EntryState::unchecked};
}

// None if it has gone meanwhile.
std::optional<CacheEntry> checked(const std::string& folder, const EntryFile& file) {
  CacheEntry entry = summary_of(file);
  if (file.partial) return entry;
  const auto bytes = is_bundle(folder) ? read_from_bundle(folder, file.path) : read_file(file.path);
  if (std::error_code ignored; !bytes && !fs::exists(file.path, ignored)) return std::nullopt;
  const auto binary = decode_entry(file.name.key, bytes.value_or(""));
  entry.state = binary ? EntryState::sound : EntryState::damaged;
  if (binary) entry.compiler = binary->compiler;
  return entry;
}

void hold_against_list(const fs::path& bundle, std::vector<CacheEntry>& entries) {
  const Manifest manifest = read_manifest(bundle);
  if (!manifest.complete)
    fail(ErrorKind::unavailable, "the bundle {} is unfinished; run its `shapejit precompile` again", bundle.string());
  const fs::path tuning = bundle / kTuningFile;
  const std::vector<TuningRecord> records =
      records_in(tuning, {.contents = read_from_bundle(bundle, tuning).value_or("")});
  const RequiredKernels required(ShapeList::read(bundle), manifest.archs, records);
  std::map<fs::path, const RequiredKernels::Item*> needed;
  for (const auto& item : required.items()) needed.emplace(bundle / item.name.path(), &item);
  for (CacheEntry& entry : entries) {
    if (needed.erase(entry.path) == 0 && entry.state == EntryState::sound) entry.state = EntryState::stale;
  }
  for (const auto& [path, item] : needed) {
    if (item->may_fail) continue;
    entries.push_back({.path = path, .arch = item->name.arch, .label = item->name.label, .state = EntryState::missing});
  }
}

void refuse_bundle(const std::string& folder) {
  if (is_bundle(folder))
    reject("{} is a bundle, which only `shapejit precompile` changes; delete the folder to be rid of it", folder);
}

void discard(const fs::path& file, std::uint64_t bytes, Removal& removal) {
  std::error_code error;
  if (fs::remove(file, error)) {
    ++removal.removed;
    removal.removed_bytes += bytes;
  }
  if (error) fail(ErrorKind::unavailable, "{} cannot be removed: {}", file.string(), system_message(error.value()));
}

}  // namespace
}  // namespace detail

std::vector<CacheEntry> list_cache(const std::string& folder) {
  return detail::mapped<CacheEntry>(detail::files_in(folder), detail::summary_of);
}

std::vector<CacheEntry> verify_cache(const std::string& folder) {
  std::vector<CacheEntry> entries;
  for (const detail::EntryFile& file : detail::files_in(folder)) {
    if (auto entry = detail::checked(folder, file)) entries.push_back(std::move(*entry));
  }
  if (detail::is_bundle(folder)) detail::hold_against_list(folder, entries);
  return entries;
}

std::string how_to_repair(const std::string& folder) {
  using namespace detail;
  if (is_bundle(folder)) return text("`shapejit precompile {}` rebuilds the bundle.", shell_word(folder));
  return text("Damaged kernels are rebuilt when next needed; `shapejit cache prune {}` removes them.",
              shell_word(folder));
}

Removal prune_cache(const std::string& folder, const Pruning& limits) {
  using namespace detail;
  refuse_bundle(folder);
  auto cutoff = fs::file_time_type::min();
  if (limits.unused_for) {
    const bool in_range = limits.unused_for->count() >= 0 && limits.unused_for->count() <= 1e9;
    if (!in_range) reject("prune: the age is {} s, but must be from 0 to 1e9", limits.unused_for->count());
    cutoff =
        fs::file_time_type::clock::now() - std::chrono::duration_cast<fs::file_time_type::duration>(*limits.unused_for);
  }
  Removal removal;
  for (const CacheEntry& entry : verify_cache(folder)) {
    if (entry.state == EntryState::damaged) discard(entry.path, entry.bytes, removal);
  }
  Removal all = evict(folder, limits.max_bytes.value_or(UINT64_MAX), cutoff);
  all.removed += removal.removed;
  all.removed_bytes += removal.removed_bytes;
  return all;
}

// The lock file stays, since a running process may hold a lock on it.
Removal clear_cache(const std::string& folder, bool with_tuning) {
  using namespace detail;
  refuse_bundle(folder);
  Removal removal;
  for (const EntryFile& file : files_in(folder)) discard(file.path, file.bytes, removal);
  const fs::path tuning = fs::path(folder) / kTuningFile;
  if (with_tuning && !read_records(folder).empty()) discard(tuning, read_file(tuning).value_or("").size(), removal);
  return removal;
}

}  // namespace shapejit
