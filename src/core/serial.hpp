#pragma once

#include <atomic>
#include <cstdint>

namespace shapejit::detail {

// Names an object for good, where its address may be another's later. Never zero.
inline std::uint64_t next_serial() {
  static constinit std::atomic<std::uint64_t> last = 0;
  return ++last;
}

}  // namespace shapejit::detail
