#include "store/line_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/files.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"

namespace shapejit::detail {

void LineFile::note_lines(std::string_view contents) {
  for (auto end = contents.find('\n'); end != std::string_view::npos; end = contents.find('\n')) {
    known_.insert(hash64(contents.substr(0, end)));
    read_ += static_cast<std::int64_t>(end + 1);
    contents.remove_prefix(end + 1);
  }
}

void LineFile::add(std::span<const std::string> lines) {
  const std::string failure = "cannot write " + path_.string();
  const std::lock_guard own(mutex_);
  Descriptor opened(::open(path_.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0644));
  if (!opened) fail_on(failure);
  const FileLock lock(std::move(opened), 0, after_seconds(2));
  const int file = lock.file().get();

  struct stat status{};
  if (::fstat(file, &status) != 0) fail_on(failure);
  if (std::exchange(inode_, status.st_ino) != status.st_ino || status.st_size < read_) {
    known_.clear();
    read_ = 0;
  }
  std::string unread(static_cast<std::size_t>(status.st_size - read_), '\0');
  if (!unread.empty() && ::pread(file, unread.data(), unread.size(), read_) < 0) fail_on(failure);
  if (unread.find('\0') != std::string::npos)
    throw std::runtime_error(text("{} is not UTF-8 text, so it is left alone", path_.string()));
  note_lines(unread);

  std::string added;
  for (const std::string& line : lines) {
    if (!known_.contains(hash64(line))) added += line + '\n';
  }
  if (added.empty()) return;
  if (read_ < status.st_size) added.insert(0, "\n");
  if (write_all(lock.file(), added)) return;
  const int code = errno;
  if (!lock.gave_up()) std::ignore = ::ftruncate(file, status.st_size);
  fail_on(failure, code);
}

}  // namespace shapejit::detail
