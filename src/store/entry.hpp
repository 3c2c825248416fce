// The format of one cached kernel; docs/cache.md describes it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "core/binary.hpp"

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

}  // namespace shapejit::detail
