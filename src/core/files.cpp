#include "core/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <system_error>

#include "core/c_locale.hpp"
#include "core/text.hpp"

namespace shapejit::detail {

void fail_on(const std::string& action, int code) {
  const CLocale untranslated;
  throw std::system_error(code, std::generic_category(), action);
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) ::close(fd_);
}

TemporaryFolder::TemporaryFolder() {
  std::string name = environment("TMPDIR").value_or("/tmp") + "/shapejit-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) fail_on("cannot create " + name);
  path_ = std::filesystem::absolute(name);
}

// remove_all would end the process if memory ran out.
TemporaryFolder::~TemporaryFolder() {
  const auto remove = [](const char* path, const struct stat* /*status*/, int /*kind*/, FTW* /*place*/) {
    std::ignore = std::remove(path);
    return 0;
  };
  ::nftw(path_.c_str(), remove, 16, FTW_DEPTH | FTW_PHYS);
}

std::optional<Ownership> ownership_of(const std::filesystem::path& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

FileReading try_reading(const std::filesystem::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return {.error = errno};
  if (!S_ISREG(status.st_mode)) return {.error = S_ISDIR(status.st_mode) ? EISDIR : ENODEV};
  std::string contents(static_cast<std::size_t>(status.st_size), '\0');
  for (std::size_t done = 0; done < contents.size();) {
    const ssize_t got = ::read(file.get(), contents.data() + done, contents.size() - done);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) return {.error = got < 0 ? errno : EIO};
    done += static_cast<std::size_t>(got);
  }
  return {.contents = std::move(contents), .ownership = status};
}

std::optional<std::string> read_file(const std::filesystem::path& path) { return try_reading(path).contents; }

FolderListing list_folder(const std::filesystem::path& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> open(::opendir(folder.c_str()), ::closedir);
  if (!open) return {.error = errno};
  FolderListing listing;
  for (;;) {
    errno = 0;
    const dirent* child = ::readdir(open.get());
    listing.error = errno;
    if (child == nullptr) break;
    if (const std::string_view name = child->d_name; name != "." && name != "..") listing.names.emplace_back(name);
  }
  std::ranges::sort(listing.names);
  return listing;
}

std::string why_unreadable(const std::filesystem::path& path, int error) {
  std::filesystem::path so_far;
  for (const auto& part : path) {
    const std::string folder = so_far.empty() ? "." : so_far.string();
    so_far /= part;
    if (ownership_of(so_far)) continue;
    const int code = errno;
    std::error_code no_link;
    if (const auto target = std::filesystem::read_symlink(so_far, no_link); !no_link) {
      return text("{} is a link to {}, which cannot be followed: {}", so_far.string(), target.string(),
                  system_message(code));
    }
    if (code == EACCES || code == ENOTDIR) return text("{} cannot be entered: {}", folder, system_message(code));
    break;
  }
  if (error == ENOENT) return "";
  return text("{} cannot be read: {}", path.string(),
              error == ENODEV ? "it is not a plain file" : system_message(error));
}

bool write_all(const Descriptor& file, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = ::write(file.get(), contents.data(), contents.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return false;
    contents.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

void replace_file(const std::filesystem::path& path, std::string_view contents, std::filesystem::perms permissions) {
  std::string partial = text("{}{}XXXXXX", path.string(), kPartialSuffix);
  const Descriptor file(::mkostemp(partial.data(), O_CLOEXEC));
  if (!file) fail_on("cannot write " + path.string());
  ::fchmod(file.get(), static_cast<mode_t>(permissions));  // some file systems have none
  if (!write_all(file, contents) || ::rename(partial.c_str(), path.c_str()) != 0) {
    const int code = errno;
    ::unlink(partial.c_str());
    fail_on("cannot write " + path.string(), code);
  }
}

bool is_world_writable(const std::filesystem::path& path) {
  return (ownership_of(path).value_or(Ownership()).st_mode & S_IWOTH) != 0;
}

void create_private_folders(const std::filesystem::path& path) {
  std::filesystem::path so_far;
  for (const auto& part : path) {
    so_far /= part;
    if (::mkdir(so_far.c_str(), S_IRWXU) == 0) continue;
    const int code = errno;
    std::error_code ignored;
    if (!std::filesystem::is_directory(so_far, ignored)) fail_on("cannot create " + so_far.string(), code);
  }
}

}  // namespace shapejit::detail
