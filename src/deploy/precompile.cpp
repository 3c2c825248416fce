#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cstdio>
#include <future>
#include <thread>

#include "core/error.hpp"
#include "core/log.hpp"
#include "deploy/required_kernels.hpp"
#include "engine/engine_state.hpp"
#include "engine/workers.hpp"
#include "jit/compilers.hpp"
#include "shapejit/bundle.hpp"
#include "store/entry.hpp"

namespace shapejit {
namespace detail {
namespace {

namespace fs = std::filesystem;

// A service often runs as another user than the one who built its bundle.
constexpr auto kReadOnly = static_cast<fs::perms>(0444);
constexpr auto kOpenFolder = static_cast<fs::perms>(0755);

void make_folder(const fs::path& folder) {
  if (fs::create_directories(folder) || is_world_writable(folder)) fs::permissions(folder, kOpenFolder);
}

// A package store makes a bundle's folders links to its own, which are not ours to change. If `folder` is a link, this
// puts a real folder in its place, with a link to each thing that it showed.
void unfold(const std::filesystem::path& folder) {
  if (!fs::is_symlink(folder)) return;
  const fs::path target = fs::read_symlink(folder);
  const fs::path fresh = text("{}{}folder", folder.string(), kPartialSuffix);
  fs::remove_all(fresh);  // an interruption may have left it
  fs::create_directory(fresh);
  fs::permissions(fresh, static_cast<fs::perms>(0755));
  for (const std::string& name : list_folder(folder).names)
    fs::create_symlink(fs::path("..") / target / name, fresh / name);
  // Where the file system can swap the two, a running program never finds the folder missing.
  if (::renameat2(AT_FDCWD, fresh.c_str(), AT_FDCWD, folder.c_str(), RENAME_EXCHANGE) == 0) {
    fs::remove(fresh);
  } else {
    fs::remove(folder);
    fs::rename(fresh, folder);
  }
}

// A link is replaced and not written through, and only if its text differs.
void update(const fs::path& file, const std::string& contents) {
  if (read_file(file) != contents) replace_file(file, contents, kReadOnly);
}

bool is_own_partial(const fs::path& file) {
  return std::ranges::any_of(std::array{kManifestFile, kShapesFile, kTuningFile}, [&](const char* name) {
    return file.filename().string().starts_with(text("{}{}", name, kPartialSuffix));
  });
}

void check_output(const fs::path& output) {
  if (output.empty()) reject("precompile: there is no folder to put the bundle in; name one, as in -o bundle");
  if (is_bundle(output)) return;
  if (!fs::is_regular_file(output)) read_from_bundle(output, output / kManifestFile);  // names what hides a manifest
  if (!fs::exists(output)) return;
  if (!fs::is_directory(output) ||
      !std::all_of(fs::directory_iterator(output), fs::directory_iterator(), is_own_partial))
    reject("precompile: {} is neither a bundle nor an empty folder; name a new one", output.string());
}

// Where locks do not work, there is none.
Descriptor lock_folder(const fs::path& folder) {
  Descriptor held(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (held && ::flock(held.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    fail(ErrorKind::unavailable, "precompile: another process is building {}; wait for it", folder.string());
  return held;
}

std::vector<std::string> all_archs(const Precompile& request) {
  std::set<std::string> names;
  for (const auto& archs : {archs_of_bundle(request.output), request.archs}) {
    for (const std::string& name : archs) {
      Arch arch = parse_arch(name);
      arch.specific = false;  // a template asks for that itself
      names.insert(arch.name());
    }
  }
  return {names.begin(), names.end()};
}

// The bundle's lines stay as they are, even those that this release cannot read.
std::string joined_tuning(const fs::path& bundle, const std::vector<TuningRecord>& added) {
  std::string lines = read_from_bundle(bundle, bundle / kTuningFile).value_or("");
  if (!lines.empty() && !lines.ends_with('\n')) lines += '\n';
  const std::vector<std::string> held = split(lines, '\n');
  std::set<std::string> seen(held.begin(), held.end());
  for (const TuningRecord& record : added) {
    if (const std::string line = format_record(record); seen.insert(line).second) lines += line + '\n';
  }
  return lines;
}

bool is_sound(const fs::path& bundle, const EntryName& name) {
  const auto held = read_file(bundle / name.path());
  return held && decode_entry(name.key, *held);
}

// A folder that is a link stays one while nothing in it has to change.
std::set<std::string> make_arch_folders(const fs::path& bundle, const RequiredKernels& required) {
  std::set<std::string> archs;
  for (const auto& item : required.items()) {
    const fs::path folder = bundle / item.name.arch;
    if (fs::is_symlink(folder) && (is_world_writable(folder) || !is_sound(bundle, item.name))) unfold(folder);
    if (archs.insert(item.name.arch).second && !fs::is_symlink(folder)) make_folder(folder);
  }
  return archs;
}

// True if it had to be compiled.
bool provide(const fs::path& bundle, const RequiredKernels& required, const RequiredKernels::Item& item) {
  if (is_sound(bundle, item.name)) return false;
  const workers::Compiling compiling;
  Binary binary;
  try {
    binary = compile_program(required.program_of(item));
  } catch (const Error& error) {
    if (item.may_fail && error.kind() == ErrorKind::compile) {
      log_info(
          text("{} is left out, since its source needs its sizes as constants: {}", item.name.label, error.what()));
      return false;
    }
    fail(error.kind(), "{}: {}{}", item.kernel.where, error.what(),
         error.kind() == ErrorKind::compile
             ? "\nCorrect or remove that line, or give it an \"arch\"; then run this again."
             : "");
  }
  replace_file(bundle / item.name.path(), encode_entry(item.name.key, binary), kReadOnly);
  return true;
}

std::size_t provide_all(const Precompile& request, const RequiredKernels& required) {
  const auto& items = required.items();
  std::mutex mutex;
  std::size_t done = 0;  // under the mutex
  std::atomic<std::size_t> next = 0, compiled = 0;
  const auto work = [&] {
    try {
      for (std::size_t i = next++; i < items.size(); i = next++) {
        if (provide(request.output, required, items[i])) ++compiled;
        const std::lock_guard lock(mutex);
        if (request.progress) request.progress(++done, items.size());
      }
    } catch (...) {
      next = items.size();
      throw;
    }
  };
  const std::size_t jobs =
      request.jobs > 0 ? static_cast<std::size_t>(request.jobs) : std::max(std::thread::hardware_concurrency(), 1U);
  std::vector<std::future<void>> threads(std::min(jobs, items.size()));
  // The work of a thread that cannot start is done by this one.
  for (auto& thread : threads) thread = std::async(std::launch::async | std::launch::deferred, work);
  for (auto& thread : threads) thread.get();
  return compiled;
}

std::vector<std::string> remove_stale(const fs::path& bundle, const RequiredKernels& required) {
  std::set<fs::path> needed;
  for (const auto& item : required.items()) needed.insert(item.name.path());
  std::vector<std::string> stale;
  for (const EntryFile& file : entry_files(bundle, Symlinks::follow)) {
    if (!file.partial && needed.contains(file.name.path())) continue;
    unfold(file.path.parent_path());
    fs::remove(file.path);
    if (!file.partial) stale.push_back(file.name.path());
  }
  for (const fs::path& file : std::vector<fs::path>(fs::directory_iterator(bundle), {})) {
    if (is_own_partial(file)) fs::remove(file);
  }
  return stale;
}

// The shape list and the manifest change only once every kernel is there, and nothing goes before they have.
BundleReport build_bundle(Engine& engine, const Precompile& request) {
  const fs::path bundle = request.output;
  check_output(bundle);
  Descriptor lock = lock_folder(bundle);
  const bool existed = is_bundle(bundle);
  const std::vector<std::string> archs = all_archs(request);
  const bool has_list = existed && (read_manifest(bundle).complete || fs::exists(bundle / kShapesFile));
  const ShapeList shapes = (has_list ? ShapeList::read(bundle) : ShapeList()).joined(request.shapes);
  const std::string lines = shapes.lines();
  if (shapes.size() == 0) reject("precompile: there are no shapes to build");
  if (lines.size() > ShapeList::kMostBytes)
    reject("precompile: the bundle's shape list would be over the limit of {} MiB; make several bundles",
           ShapeList::kMostBytes >> 20);

  std::vector<TuningRecord> records = engine.state().resources().store.disk().tuning_records();
  for (const std::string& other : request.tuned_in) std::ranges::move(read_records(other), std::back_inserter(records));
  const std::string tuning = joined_tuning(bundle, records);
  std::ranges::move(read_records(bundle), std::back_inserter(records));
  const RequiredKernels required(shapes, archs, records);

  make_folder(bundle);
  if (!lock) lock = lock_folder(bundle);
  if (!existed) replace_file(bundle / kManifestFile, format_manifest({.release = release_fingerprint()}), kReadOnly);
  const std::set<std::string> built = make_arch_folders(bundle, required);
  const std::size_t compiled = provide_all(request, required);
  if (!tuning.empty()) update(bundle / kTuningFile, tuning);
  update(bundle / kShapesFile, lines);
  update(bundle / kManifestFile, format_manifest({.release = release_fingerprint(), .archs = archs, .complete = true}));
  const auto is_there = [&](const auto& item) { return !item.may_fail || fs::exists(bundle / item.name.path()); };
  return {.archs = {built.begin(), built.end()},
          .shapes = shapes.size(),
          .kernels = static_cast<std::size_t>(std::ranges::count_if(required.items(), is_there)),
          .compiled = compiled,
          .stale = remove_stale(bundle, required)};
}

}  // namespace
}  // namespace detail

BundleReport precompile(Engine& engine, const Precompile& request) {
  try {
    return detail::within_memory("the bundle", [&] { return detail::build_bundle(engine, request); });
  } catch (const std::system_error& error) {
    detail::fail(ErrorKind::unavailable, "precompile: {}", error.what());
  }
}

std::vector<std::string> archs_of_bundle(const std::string& folder) {
  return detail::is_bundle(folder) ? detail::read_manifest(folder).archs : std::vector<std::string>();
}

}  // namespace shapejit
