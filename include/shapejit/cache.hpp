// Looking into a cache or a bundle, and tidying a cache. All are safe while programs use the folder.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shapejit/export.hpp"
#include "shapejit/options.hpp"

namespace shapejit {

struct CacheEntry {
  enum class State : std::uint8_t {
    unchecked,
    sound,
    damaged,
    partial,  // being written, or left by a process that died; never read
    stale,    // in a bundle whose shapes no longer need it
    missing,  // needed by a bundle's shapes
  };

  std::string path;
  std::string arch;
  std::string label;  // the kernel's name and first constants
  std::uint64_t bytes = 0;
  Seconds unused_for{};
  State state = State::unchecked;
  std::string compiler{};  // of a sound one
};

// Least recently used first. A folder that does not exist is empty.
SHAPEJIT_API std::vector<CacheEntry> list_cache(const std::string& folder);

// The same with every checksum tested, and a bundle held against its shape list. Changes nothing.
SHAPEJIT_API std::vector<CacheEntry> verify_cache(const std::string& folder);

// A sentence with the shell command that mends what `verify_cache` finds.
SHAPEJIT_API std::string how_to_repair(const std::string& folder);

struct Pruning {
  std::optional<std::uint64_t> max_bytes{};
  std::optional<Seconds> unused_for{};
};

struct Removal {
  std::uint64_t removed = 0, removed_bytes = 0;
  std::uint64_t kept = 0, kept_bytes = 0;
};

// Each removes only shapejit's own files, and refuses a bundle. Pruning takes damaged entries and abandoned partial
// files, and then the least recently used.
SHAPEJIT_API Removal prune_cache(const std::string& folder, const Pruning& limits);
SHAPEJIT_API Removal clear_cache(const std::string& folder, bool with_tuning = false);

}  // namespace shapejit
