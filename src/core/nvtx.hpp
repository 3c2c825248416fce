// Ranges for profilers, in the NVTX domain "shapejit".
#pragma once

#include <atomic>
#include <string>

namespace shapejit::detail::nvtx {

// What the warm path tests. False until `attach` has found a profiler.
inline std::atomic<bool> listening = false;

// Looks for a profiler, the first time that it is called.
void attach();

// Lasts for a scope, on one thread. It is too slow for a warm call that no profiler listens to.
class Range {
 public:
  explicit Range(const std::string& name);
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range();
};

}  // namespace shapejit::detail::nvtx
