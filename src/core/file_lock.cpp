// Locks between processes that die with their holder.
#include <fcntl.h>

#include <cerrno>
#include <chrono>
#include <thread>

#include "core/files.hpp"

namespace shapejit::detail {

FileLock::FileLock(Descriptor file, std::int64_t byte, const std::function<bool()>& give_up)
    : file_(std::move(file)), byte_(byte) {
  while (!set(F_WRLCK) && (errno == EAGAIN || errno == EACCES)) {
    gave_up_ = give_up();
    if (gave_up_) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

// Closing would not do: a child forked meanwhile has the file open too.
FileLock::~FileLock() { std::ignore = set(F_UNLCK); }

bool FileLock::set(short type) const {
  struct flock range{};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = byte_;
  range.l_len = 1;
  return ::fcntl(file_.get(), F_OFD_SETLK, &range) == 0;
}

std::function<bool()> after_seconds(double seconds) {
  return [end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds)] {
    return std::chrono::steady_clock::now() > end;
  };
}

}  // namespace shapejit::detail
