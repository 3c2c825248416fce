// Running part of a test without root's right to read and write everything.
#pragma once

#include <grp.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include <filesystem>
#include <vector>

#include "support/backends.hpp"

namespace shapejit::testing {

inline constexpr uid_t kAlice = 61001, kBob = 61002;
inline constexpr gid_t kTeam = 61000;

// Acts as `user` for a scope, if this process is root's and may. It is for a process of in_processes, as it changes
// every thread.
class AsUser {
 public:
  explicit AsUser(uid_t user, std::vector<gid_t> groups = {}) {
    if (!possible()) return;
    std::filesystem::permissions(run_folder(), std::filesystem::perms::others_exec, std::filesystem::perm_options::add);
    EXPECT_EQ(::setgroups(groups.size(), groups.data()), 0);
    EXPECT_EQ(::setegid(user), 0);
    EXPECT_EQ(::seteuid(user), 0);
  }
  AsUser(const AsUser&) = delete;
  AsUser& operator=(const AsUser&) = delete;
  ~AsUser() {
    if (!possible()) return;
    EXPECT_EQ(::seteuid(0), 0);
    EXPECT_EQ(::setegid(0), 0);
  }

  static bool possible() {
    static const bool can = [] {
      if (::geteuid() != 0) return false;
      ::setfsuid(kAlice);
      return static_cast<uid_t>(::setfsuid(0)) == kAlice;
    }();
    return can;
  }
};

// A new folder that every user can reach.
inline std::filesystem::path reachable_folder() {
  std::filesystem::path folder = fresh_folder();
  std::filesystem::permissions(folder, static_cast<std::filesystem::perms>(0755));
  return folder;
}

}  // namespace shapejit::testing
