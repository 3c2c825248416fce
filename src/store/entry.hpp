// Cached kernels as files; docs/cache.md describes their format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/binary.hpp"
#include "shapejit/cache.hpp"

namespace shapejit::detail {

struct EntryName {
  std::string arch;
  std::string label;
  std::string key;

  // Within a cache or a bundle.
  [[nodiscard]] std::filesystem::path path() const;
};

std::string encode_entry(const std::string& key, const Binary& binary);

// None unless `bytes` is a whole, undamaged entry of this format for `key`.
std::optional<Binary> decode_entry(const std::string& key, std::string_view bytes);

struct EntryFile {
  std::filesystem::path path;
  EntryName name;
  std::uint64_t bytes;
  std::filesystem::file_time_type used;
  bool partial;  // being written, or left by a process that died
};

enum class Symlinks : std::uint8_t { skip, follow };

// The plain files that are named as entries and lie in an architecture's folder, least recently used first. Where links
// are followed, one that leads nowhere counts too. `trouble` gets the cause if some of them could not be seen.
std::vector<EntryFile> entry_files(const std::filesystem::path& root, Symlinks links = Symlinks::skip,
                                   std::string* trouble = nullptr);

// Removes entries, least recently used first, until the rest fit `limit` and were all used after `cutoff`. Abandoned
// partial files go too, and `spared` stays.
Removal evict(const std::filesystem::path& root, std::uint64_t limit,
              std::filesystem::file_time_type cutoff = std::filesystem::file_time_type::min(),
              const std::filesystem::path& spared = {});

}  // namespace shapejit::detail
