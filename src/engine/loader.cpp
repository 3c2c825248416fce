#include "engine/loader.hpp"

#include <mutex>

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/nvtx.hpp"

namespace shapejit::detail {

std::shared_ptr<const Function> Loader::load(const Stored& kernel) {
  std::unique_lock lock(mutex_);
  if (const auto found = loaded_.find(kernel->record.key); found != loaded_.end()) {
    found->second.used = ++uses_;
    return found->second.function;
  }
  lock.unlock();
  return loads_.get(kernel->record.key, [&] {
    std::unique_lock again(mutex_);
    if (const auto found = loaded_.find(kernel->record.key); found != loaded_.end()) return found->second.function;
    again.unlock();
    release_oldest();
    const nvtx::Range range("load " + kernel->binary.name);
    auto function = context_->load(kernel->binary);
    again.lock();
    loaded_.emplace(kernel->record.key, Loaded{.kernel = kernel, .function = function, .used = ++uses_});
    return function;
  });
}

// Only before a load, which waits for running kernels as this does. An eighth of the limit at once.
void Loader::release_oldest() {
  const std::size_t limit = *resources_.options.loaded_limit;
  std::vector<Loaded> released;
  std::unique_lock lock(mutex_);
  if (loaded_.size() < limit) return;
  std::multimap<std::uint64_t, decltype(loaded_)::iterator> idle;
  for (auto entry = loaded_.begin(); entry != loaded_.end(); ++entry) {
    Loaded& loaded = entry->second;
    if (loaded.function.use_count() > 1 || loaded.function->held_elsewhere()) {
      loaded.used = uses_;
    } else {
      idle.emplace(loaded.used, entry);
    }
  }
  for (auto entry = idle.begin(); entry != idle.end() && loaded_.size() >= limit - limit / 8; ++entry)
    released.push_back(std::move(loaded_.extract(entry->second).mapped()));
  lock.unlock();
  if (!released.empty()) context_->synchronize_all();  // their last launches may still be queued
}

std::shared_ptr<const Function> Loader::load(const Program& program) {
  KernelStore& store = resources_.store;
  const Stored kernel = resources_.options.jit == Jit::off ? store.find(program) : store.get(program);
  if (!kernel) throw Error(ErrorKind::unavailable, describe_miss(program.label, "", {&program, 1}));
  return load(kernel);
}

void Loader::warn_once(const std::string& message) {
  if (warnings_.add(message)) log_warning(message);
}

std::string Loader::describe_miss(const std::string& what, const std::string& line,
                                  std::span<const Program> wanted) const {
  const std::string arch = context_->properties().arch.name();
  for (const Program& program : wanted) {
    if (const std::string obstacle = resources_.store.obstacle_to(program); !obstacle.empty())
      return text("{} cannot be loaded for {}, and SHAPEJIT_JIT is off: {}", what, arch, obstacle);
  }
  const std::vector<std::string>& bundles = *resources_.options.bundles;
  const std::string target = text("--arch {} -o {}", arch, bundles.empty() ? "bundle" : shell_word(bundles.front()));
  return text("{} is not precompiled for {}, and SHAPEJIT_JIT is off; {}{}", what, arch,
              line.empty()
                  ? text("run with SHAPEJIT_TRACE=shapes.jsonl, then `shapejit precompile shapes.jsonl {}`", target)
                  : text("build it with `echo {} | shapejit precompile - {}`", shell_word(line), target),
              bundles.empty() ? ", and set SHAPEJIT_BUNDLE=bundle" : "");
}

}  // namespace shapejit::detail
