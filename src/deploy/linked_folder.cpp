#include "deploy/linked_folder.hpp"

#include <fcntl.h>

#include <cstdio>

#include "core/files.hpp"
#include "core/text.hpp"

namespace shapejit::detail {

void unfold(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  if (!fs::is_symlink(folder)) return;
  const fs::path target = fs::read_symlink(folder);
  const fs::path fresh = text("{}{}folder", folder.string(), kPartialSuffix);
  fs::remove_all(fresh);  // an interruption may have left it
  fs::create_directory(fresh);
  fs::permissions(fresh, static_cast<fs::perms>(0755));
  for (const std::string& name : list_folder(folder).names)
    fs::create_symlink(fs::path("..") / target / name, fresh / name);
  // Where the file system can swap the two, a running program never finds the folder missing.
  if (::renameat2(AT_FDCWD, fresh.c_str(), AT_FDCWD, folder.c_str(), RENAME_EXCHANGE) == 0) {
    fs::remove(fresh);
  } else {
    fs::remove(folder);
    fs::rename(fresh, folder);
  }
}

}  // namespace shapejit::detail
