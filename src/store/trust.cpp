#include "store/trust.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "core/text.hpp"

namespace shapejit::detail {

Trust::Trust(const std::filesystem::path& root) {
  const auto ownership = ownership_of(root);
  if (!ownership) return;
  constexpr mode_t kShared = S_ISGID | S_IWGRP;
  if ((ownership->st_mode & kShared) == kShared &&
      (ownership->st_gid == ::getegid() || ::group_member(ownership->st_gid) != 0))
    team_ = ownership->st_gid;
  check(root, *ownership);
}

void Trust::check(const std::filesystem::path& path) const {
  if (const auto ownership = ownership_of(path)) check(path, *ownership);
}

void Trust::check(const std::filesystem::path& path, const Ownership& ownership) const {
  if ((ownership.st_mode & S_IWOTH) != 0)
    throw std::runtime_error(text("everyone may write to {}, so it is not trusted", path.string()));
  if (ownership.st_uid == ::geteuid() || ownership.st_uid == 0 || ownership.st_gid == team_) return;
  throw std::runtime_error(
      text("{} belongs to another user ({}) and not to this one ({}), to root, or to a team (a setgid folder that a "
           "group of ours may write to), so it is not trusted",
           path.string(), ownership.st_uid, ::geteuid()));
}

void Trust::share(const std::filesystem::path& path) const {
  if (!team_) return;
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0 || status.st_uid != ::geteuid()) return;
  const bool folder = S_ISDIR(status.st_mode);
  const mode_t wanted = folder ? S_ISGID | S_IRWXG : S_IRGRP | S_IWGRP;
  if ((folder || status.st_nlink == 1) && (status.st_mode & wanted) != wanted)
    ::fchmod(file.get(), (status.st_mode & ALLPERMS) | wanted);
}

std::filesystem::perms Trust::file_permissions() const {
  return static_cast<std::filesystem::perms>(team_ ? 0660 : 0600);
}

}  // namespace shapejit::detail
