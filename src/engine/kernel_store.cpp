#include "engine/kernel_store.hpp"

#include "core/error.hpp"
#include "core/log.hpp"
#include "engine/workers.hpp"
#include "jit/compilers.hpp"

namespace shapejit::detail {
namespace {

using Clock = std::chrono::steady_clock;

EntryName entry_name(const Program& program, Arch arch) {
  return {.arch = arch.name(), .label = program.label, .key = key_for(program, arch)};
}

// `root` is empty if it is in no file.
StoredKernel with_record(Binary&& binary, const EntryName& name, Origin origin, const std::filesystem::path& root,
                         Clock::time_point start) {
  KernelRecord record{.name = binary.name,
                      .arch = name.arch,
                      .key = name.key,
                      .path = root.empty() ? "" : (root / name.path()).string(),
                      .origin = origin,
                      .bytes = binary.image.size(),
                      .milliseconds = Seconds(Clock::now() - start).count() * 1e3};
  return {.binary = std::move(binary), .record = std::move(record)};
}

void note_failure(const char* reason) { log_info(reason); }

}  // namespace

bool Build::done() const {
  workers::revive();
  return ended.load(std::memory_order_acquire);
}

KernelStore::KernelStore(const Options& options)
    : packaged_(packaged_bundle(release_fingerprint())),
      disk_(options.cache_dir, *options.cache_limit),
      debug_dir_(*options.debug_dir),
      may_compile_(options.jit != Jit::off) {
  for (const std::string& folder : *options.bundles) bundles_.emplace_back(folder, release_fingerprint());
}

KernelStore::~KernelStore() { workers::cancel(this); }

// One that cannot load, and cannot be replaced, is still handed on: loading it says what is wrong.
bool KernelStore::serves(const std::optional<Binary>& found) const {
  return found && !(may_compile_ && needs_older_nvrtc(*found));
}

std::optional<StoredKernel> KernelStore::read_bundled(const Program& program, auto&& bundles) {
  const auto start = Clock::now();
  for (const Arch target : targets_for(program.arch)) {
    const EntryName name = entry_name(program, target);
    for (Bundle& bundle : bundles) {
      if (auto found = bundle.find(name); serves(found))
        return with_record(std::move(*found), name, Origin::bundle, bundle.root(), start);
    }
  }
  return std::nullopt;
}

std::optional<StoredKernel> KernelStore::read(const Program& program) {
  if (!debug_dir_.empty()) return std::nullopt;
  if (auto found = read_bundled(program, bundles_)) return found;
  if (auto found = read_bundled(program, std::span(packaged_.get(), packaged_ ? 1 : 0))) return found;
  const auto start = Clock::now();
  const EntryName name = entry_name(program, program.arch);
  auto found = disk_.find(name);
  if (!serves(found)) return std::nullopt;
  if (may_compile_ && has_newer_nvrtc(*found)) renew_later(program);
  return with_record(std::move(*found), name, Origin::disk, disk_.root(), start);
}

StoredKernel KernelStore::compile(const Program& program) {
  const auto start = Clock::now();
  const EntryName name = entry_name(program, program.arch);
  if (!debug_dir_.empty())
    return with_record(compile_for_debugging(program, debug_dir_), name, Origin::compiled, "", start);
  const FileLock lock = disk_.lock(name, workers::holding_up);
  // Another process may have compiled it while this one waited.
  if (auto found = disk_.find(name); serves(found))
    return with_record(std::move(*found), name, Origin::disk, disk_.root(), start);
  Binary binary = compile_program(program);
  const bool stored = disk_.store(name, binary);
  return with_record(std::move(binary), name, Origin::compiled, stored ? disk_.root() : "", start);
}

Stored KernelStore::remember(const Program& program, StoredKernel&& kernel) {
  constexpr std::array kVerbs{"compiled", "read from disk", "read from a bundle"};
  const KernelRecord& record = kernel.record;
  log_info(text("{} for {}: {} in {:.1f} ms", program.label, record.arch,
                kVerbs.at(static_cast<std::size_t>(record.origin)), record.milliseconds));
  const std::lock_guard lock(mutex_);
  std::erase_if(held_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const StoredKernel>& slot = held_[program.key];
  Stored held = slot.lock();
  if (held && record.origin != Origin::compiled) return held;
  history_.add(record);
  // Another thread has read the entry that this compile wrote.
  if (held && held->record.origin == Origin::disk) history_.take_back(Origin::disk);
  held = std::make_shared<const StoredKernel>(std::move(kernel));
  slot = held;
  return held;
}

Stored KernelStore::in_memory(const Program& program) const {
  const std::lock_guard lock(mutex_);
  const auto at = held_.find(program.key);
  return at == held_.end() ? nullptr : at->second.lock();
}

Stored KernelStore::find(const Program& program) {
  if (Stored held = in_memory(program)) return held;
  return within_memory(program.label, [&] {
    auto found = read(program);
    return found ? remember(program, std::move(*found)) : nullptr;
  });
}

Stored KernelStore::get(const Program& program) {
  if (Stored found = find(program)) return found;
  return within_memory(program.label, [&] {
    const workers::Compiling compiling;
    return compiles_.get(program.key, [&] {
      Stored held = in_memory(program);  // another thread's compile may just have ended
      return held ? held : remember(program, compile(program));
    });
  });
}

std::shared_ptr<const Build> KernelStore::get_later(Program program) {
  return within_memory("a kernel", [&] {
    auto build = std::make_shared<Build>();
    build->result = find(program);
    build->ended = build->result != nullptr;
    if (build->ended) return build;
    const auto work = [this, build, wanted = std::move(program)] {
      build->result = get(wanted);
      build->ended.store(true, std::memory_order_release);
    };
    workers::submit(this, work, [build](const char* reason) {
      build->ended.store(true, std::memory_order_release);  // first, since logging may fail too
      log_warning(text("a compile in the background failed, so its fallback stays in use: {}", reason));
    });
    return build;
  });
}

void KernelStore::stock_later(const std::string& batch, std::function<std::vector<Program>()> programs) {
  within_memory("a kernel", [&] {
    if (!debug_dir_.empty() || !batches_.add(batch)) return;
    // A job for each, so that an exit waits for one compile at most.
    const auto stock_all = [this, list = std::move(programs)] {
      for (Program& program : list()) {
        const auto stock = [this, wanted = std::move(program)] {
          if (!read(wanted)) get(wanted);
        };
        workers::submit(this, stock, note_failure);
      }
    };
    workers::submit(this, stock_all, note_failure);
  });
}

// What this process has loaded stays, so that its results do not change under it.
void KernelStore::renew_later(const Program& program) {
  const auto renew = [this, program] {
    const EntryName name = entry_name(program, program.arch);
    const FileLock lock = disk_.lock(name, workers::holding_up);
    const auto found = lock.gave_up() ? std::nullopt : disk_.find(name);
    if (found && has_newer_nvrtc(*found)) disk_.store(name, compile_program(program));
  };
  workers::submit(this, renew, note_failure);
}

std::string KernelStore::obstacle_to(const Program& program) const {
  for (const Arch target : targets_for(program.arch)) {
    for (const Bundle& bundle : bundles_) {
      if (std::string obstacle = bundle.obstacle_to(entry_name(program, target)); !obstacle.empty()) return obstacle;
    }
  }
  return "";
}

void KernelStore::wait_for_background() const { workers::wait_for(this); }

std::vector<KernelRecord> KernelStore::records() const {
  const std::lock_guard lock(mutex_);
  return history_.records();
}

Stats KernelStore::stats() const {
  const std::lock_guard lock(mutex_);
  return history_.stats();
}

}  // namespace shapejit::detail
