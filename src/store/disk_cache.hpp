// The writable cache: one file per kernel, in a folder per architecture. No trouble with it ever fails a call.
#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>

#include "core/files.hpp"
#include "store/entry.hpp"
#include "store/trust.hpp"
#include "store/tuning_file.hpp"

namespace shapejit::detail {

class DiskCache {
 public:
  DiskCache(const std::optional<std::string>& folder, std::uint64_t limit);

  // Empty if there is no home to put it in.
  [[nodiscard]] const std::filesystem::path& root() const { return root_; }

  // A hit counts as a use.
  std::optional<Binary> find(const EntryName& name);

  // Evicts other entries if the cache has outgrown its limit.
  bool store(const EntryName& name, const Binary& binary);

  // Keeps other processes from compiling the same kernel. Where locks do not work, or the holder takes minutes, or
  // `give_up` says so, the result holds nothing.
  FileLock lock(const EntryName& name, const std::function<bool()>& give_up);

  // None, and a warning, unless their file is trusted.
  std::vector<TuningRecord> tuning_records();

  // Throws std::runtime_error.
  void add(const TuningRecord& record);

  // Why kernels cannot be stored here, if they cannot.
  std::optional<std::string> trouble();

 private:
  Trust check_trusted(const std::filesystem::path& folder) const;
  Trust prepare(const std::filesystem::path& folder) const;
  [[nodiscard]] Descriptor open_lock_file() const;
  void count(const std::filesystem::path& added, std::uint64_t bytes) const;
  bool accepts(const Trust& trust, const std::filesystem::path& file, const FileReading& reading);
  void warn_once(const std::string& reason);

  std::filesystem::path root_;
  std::uint64_t limit_;
  std::atomic<bool> warned_ = false, warned_of_file_ = false;
};

}  // namespace shapejit::detail
