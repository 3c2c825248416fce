// The kernels that one context has loaded. Past a limit, those that nothing can launch any more are released.
#pragma once

#include <map>

#include "core/leaf_mutex.hpp"
#include "core/recent_keys.hpp"
#include "device/context.hpp"
#include "engine/kernel_store.hpp"
#include "engine/tuning_db.hpp"
#include "lists/trace.hpp"

namespace shapejit::detail {

// What all of an engine's contexts share.
struct Resources {
  Options options;
  KernelStore store{options};
  TuningDb tunings{store};
  Trace trace{*options.trace};
  std::atomic<std::uint64_t> generic_launches = 0;
};

class Loader {
 public:
  Loader(std::shared_ptr<Context> context, Resources& resources)
      : context_(std::move(context)), resources_(resources) {}

  [[nodiscard]] const std::shared_ptr<Context>& context() const { return context_; }
  [[nodiscard]] Resources& resources() const { return resources_; }
  [[nodiscard]] Program program_of(const KernelSpec& spec) const {
    return make_program(spec, context_->properties().arch);
  }

  // Loads it on the caller's thread, unless it is loaded.
  std::shared_ptr<const Function> load(const Stored& kernel);

  // Compiles it if need be, or with jit=off throws.
  std::shared_ptr<const Function> load(const Program& program);

  // Says that `what` is not stored though jit is off, and what to do about it. `line` is its line of a shape list.
  [[nodiscard]] std::string describe_miss(const std::string& what, const std::string& line,
                                          std::span<const Program> wanted) const;

  // Unless it has been said here before.
  void warn_once(const std::string& message);

 private:
  struct Loaded {
    Stored kernel;  // so that the store finds it in memory
    std::shared_ptr<const Function> function;
    std::uint64_t used;
  };

  void release_oldest();

  std::shared_ptr<Context> context_;
  Resources& resources_;
  OnceMap<std::shared_ptr<const Function>> loads_;
  LeafMutex mutex_;
  std::map<std::string, Loaded> loaded_;  // by key
  std::uint64_t uses_ = 0;
  RecentKeys warnings_;
};

}  // namespace shapejit::detail
