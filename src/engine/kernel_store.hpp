// Finds a program's binary in memory, in a bundle or in the cache, and only then compiles it. A binary stays in memory
// only while a caller or a Build holds it.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "core/leaf_mutex.hpp"
#include "core/once_map.hpp"
#include "core/recent_keys.hpp"
#include "engine/kernel_history.hpp"
#include "jit/program.hpp"
#include "shapejit/engine.hpp"
#include "store/bundle.hpp"
#include "store/disk_cache.hpp"

namespace shapejit::detail {

struct StoredKernel {
  Binary binary;
  KernelRecord record;
};
using Stored = std::shared_ptr<const StoredKernel>;

// A compile in the background.
struct Build {
  [[nodiscard]] bool done() const;

  std::atomic<bool> ended = false;
  Stored result;  // once done: null if it failed, which has been logged
};

class KernelStore {
 public:
  explicit KernelStore(const Options& options);
  ~KernelStore();

  // Null unless it is stored. Never waits for a compile.
  Stored find(const Program& program);

  Stored get(const Program& program);
  std::shared_ptr<const Build> get_later(Program program);

  // Puts programs in the cache in the background, without keeping them. Does nothing for a recent `batch`.
  void stock_later(const std::string& batch, std::function<std::vector<Program>()> programs);

  // Why a bundle's entry for it cannot be read, and what to do; empty if none is in that state.
  [[nodiscard]] std::string obstacle_to(const Program& program) const;

  void wait_for_background() const;

  [[nodiscard]] std::vector<KernelRecord> records() const;  // of the latest kernels, in order of first use
  [[nodiscard]] Stats stats() const;                        // of every compile and read
  DiskCache& disk() { return disk_; }
  [[nodiscard]] const std::deque<Bundle>& bundles() const { return bundles_; }

 private:
  [[nodiscard]] Stored in_memory(const Program& program) const;
  [[nodiscard]] bool serves(const std::optional<Binary>& found) const;
  std::optional<StoredKernel> read_bundled(const Program& program, auto&& bundles);
  std::optional<StoredKernel> read(const Program& program);
  StoredKernel compile(const Program& program);
  Stored remember(const Program& program, StoredKernel&& kernel);
  void renew_later(const Program& program);

  std::deque<Bundle> bundles_;  // the user's
  std::unique_ptr<Bundle> packaged_;
  DiskCache disk_;
  std::string debug_dir_;  // unless it is empty, no kernel is read from or written to the three above
  bool may_compile_;
  OnceMap<Stored> compiles_;
  mutable LeafMutex mutex_;
  std::map<std::string, std::weak_ptr<const StoredKernel>> held_;  // by key
  KernelHistory history_;
  RecentKeys batches_;
};

}  // namespace shapejit::detail
