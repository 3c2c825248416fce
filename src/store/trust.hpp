// Whose files a cache may hold. Entries are code, so whoever can write one could run anything in this process.
#pragma once

#include <filesystem>
#include <optional>

#include "core/files.hpp"

namespace shapejit::detail {

// Trusts this user and root. If the cache's folder is a team's, which is to say that it is setgid and writable by a
// group that this process is in, it also trusts whatever belongs to that group.
class Trust {
 public:
  // Throws std::runtime_error if `root` exists and is not trusted.
  explicit Trust(const std::filesystem::path& root);

  // Each throws likewise. What does not exist passes.
  void check(const std::filesystem::path& path) const;
  void check(const std::filesystem::path& path, const Ownership& ownership) const;

  // Gives something of this user's in a team's cache to the team to read and write.
  void share(const std::filesystem::path& path) const;

  [[nodiscard]] std::filesystem::perms file_permissions() const;

 private:
  std::optional<gid_t> team_;
};

}  // namespace shapejit::detail
