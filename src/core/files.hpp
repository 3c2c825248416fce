// Files and descriptors. Failures are std::system_error.
#pragma once

#include <sys/stat.h>

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace shapejit::detail {

[[noreturn]] void fail_on(const std::string& action, int code = errno);

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// A private folder that is removed with its contents.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

using Ownership = struct stat;

// Follows links. None if there is nothing to be seen at `path`.
std::optional<Ownership> ownership_of(const std::filesystem::path& path);

struct FileReading {
  std::optional<std::string> contents{};
  int error = 0;                         // why there are none
  std::optional<Ownership> ownership{};  // of the very file that was opened
};

FileReading try_reading(const std::filesystem::path& path);

struct FolderListing {
  std::vector<std::string> names{};  // sorted
  int error = 0;
};

// Unlike std::filesystem's iterators, this throws when memory runs out, and does not end the process.
FolderListing list_folder(const std::filesystem::path& folder);

// The cause of `error` at `path`, naming the link or the folder that is in the way. Empty if there is simply no file.
std::string why_unreadable(const std::filesystem::path& path, int error);

// None unless `path` is a regular file that can be read.
std::optional<std::string> read_file(const std::filesystem::path& path);

// Others see the old file or the whole new one, never a part.
void replace_file(const std::filesystem::path& path, std::string_view contents,
                  std::filesystem::perms permissions = std::filesystem::perms::owner_read |
                                                       std::filesystem::perms::owner_write);

// What replace_file adds to a name while it writes, before six random letters.
inline constexpr std::string_view kPartialSuffix = ".partial-";

// False, with errno set, unless all of it was written.
bool write_all(const Descriptor& file, std::string_view contents);

bool is_world_writable(const std::filesystem::path& path);

// Creates what is missing of `path`, for the owner alone.
void create_private_folders(const std::filesystem::path& path);

// One byte of a file, which need not be that long. Where locks do not work, or `give_up` says so while another holds
// it, this ends up holding nothing.
class FileLock {
 public:
  FileLock(Descriptor file, std::int64_t byte, const std::function<bool()>& give_up);
  ~FileLock();

  [[nodiscard]] const Descriptor& file() const { return file_; }
  [[nodiscard]] bool gave_up() const { return gave_up_; }

 private:
  [[nodiscard]] bool set(short type) const;

  Descriptor file_;
  std::int64_t byte_;
  bool gave_up_ = false;
};

// For FileLock: true once this many seconds have passed.
std::function<bool()> after_seconds(double seconds);

}  // namespace shapejit::detail
