// Freeing what other threads read without a lock: it is unlinked at once, and freed when its readers have left.
#pragma once

#include <atomic>
#include <cstdint>

namespace shapejit::detail {

// What this thread finds during one is not freed before it ends. It costs a few plain loads and stores, because the
// writer pays for the ordering. Sections nest.
class ReadSection {
 public:
  ReadSection();
  ReadSection(const ReadSection&) = delete;
  ReadSection& operator=(const ReadSection&) = delete;
  ~ReadSection() { since_.store(outer_, std::memory_order_release); }

 private:
  std::atomic<std::uint64_t>& since_;
  std::uint64_t outer_;
};

// Begun once something has been unlinked, and over when every section that may have found it has ended.
class GracePeriod {
 public:
  GracePeriod();
  [[nodiscard]] bool over() const;

 private:
  std::uint64_t era_;
};

}  // namespace shapejit::detail
