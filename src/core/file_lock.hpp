// Locks between processes that die with their holder.
#pragma once

#include <cstdint>
#include <functional>

#include "core/files.hpp"

namespace shapejit::detail {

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
