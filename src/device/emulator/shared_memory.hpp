// A block's shared memory, fenced in so that an overrun faults before it reaches the process's own.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>

namespace shapejit::detail::emulated {

// __shared__ variables are the kernel's thread-local storage.
struct StaticShared {
  struct Range {
    std::size_t begin = 0, end = 0;
  };

  explicit StaticShared(const std::string& image);

  std::size_t declared_bytes = 0;  // by the template, in the code that its entry reaches
  Range variables;
  std::array<Range, 2> margins;
};

// That of the blocks which the calling OS thread runs.
class SharedMemory {
 public:
  // `storage` is this thread's copy of the kernel's thread-local storage.
  SharedMemory(const StaticShared& layout, void* storage, std::size_t dynamic_bytes);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  [[nodiscard]] void* dynamic() const { return dynamic_.data(); }
  void poison() const;

  // Words to follow an address that faulted, if it lies in a fence.
  [[nodiscard]] std::string explain(const void* address) const;

 private:
  std::span<char> variables_, dynamic_, mapping_;
  std::array<std::span<char>, 2> fences_;
};

}  // namespace shapejit::detail::emulated
