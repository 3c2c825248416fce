#include "store/disk_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "core/hash.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "store/bundle.hpp"
#include "store/line_file.hpp"

namespace shapejit::detail {

namespace fs = std::filesystem;

DiskCache::DiskCache(const std::optional<std::string>& folder, std::uint64_t limit) : limit_(limit) {
  std::error_code ignored;
  if (folder) root_ = fs::absolute(*folder, ignored);
}

Trust DiskCache::check_trusted(const fs::path& folder) const {
  if (root_.empty()) throw std::runtime_error("neither HOME nor XDG_CACHE_HOME is set");
  if (is_bundle(root_)) throw std::runtime_error(text("{} is a bundle, which is never written", root_.string()));
  const Trust trust(root_);
  trust.check(folder);
  return trust;
}

// Another user may make a folder first, and a new cache inside a team's is not the team's.
Trust DiskCache::prepare(const fs::path& folder) const {
  check_trusted(folder);
  create_private_folders(folder);
  const Trust trust = check_trusted(folder);
  trust.share(folder);
  return trust;
}

void DiskCache::warn_once(const std::string& reason) {
  if (warned_.exchange(true)) return;
  log_warning(text("kernels are not cached on disk: {}; set SHAPEJIT_CACHE_DIR to a private, writable folder", reason));
}

bool DiskCache::accepts(const Trust& trust, const fs::path& file, const FileReading& reading) {
  try {
    if (reading.ownership) trust.check(file, *reading.ownership);
    return true;
  } catch (const std::runtime_error& error) {
    if (!warned_of_file_.exchange(true)) log_warning(text("{}; such files of the cache are not read", error.what()));
    return false;
  }
}

std::optional<Binary> DiskCache::find(const EntryName& name) {
  const fs::path file = root_ / name.path();
  FileReading reading;
  try {
    const Trust trust = check_trusted(file.parent_path());
    reading = try_reading(file);
    if (!reading.contents || !accepts(trust, file, reading)) return std::nullopt;
  } catch (const std::runtime_error& error) {
    warn_once(error.what());
    return std::nullopt;
  }
  auto binary = decode_entry(name.key, *reading.contents);
  if (!binary) log_info(text("{} is damaged, and will be rebuilt", file.string()));
  if (binary) ::utimensat(AT_FDCWD, file.c_str(), nullptr, 0);
  return binary;
}

bool DiskCache::store(const EntryName& name, const Binary& binary) {
  const fs::path file = root_ / name.path();
  const std::string entry = encode_entry(name.key, binary);
  try {
    replace_file(file, entry, prepare(file.parent_path()).file_permissions());
  } catch (const std::runtime_error& error) {
    warn_once(error.what());
    return false;
  }
  count(file, entry.size());
  return true;
}

Descriptor DiskCache::open_lock_file() const {
  try {
    const Trust trust = prepare(root_);
    const fs::path path = root_ / "lock";
    Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR));
    trust.share(path);
    return file;
  } catch (const std::runtime_error&) {
    return Descriptor();  // storing will say why
  }
}

// The lock file holds a running total of the bytes, so that the folder is listed only when that passes the limit. A
// file of that name which holds anything else is not ours, and is not written.
void DiskCache::count(const fs::path& added, std::uint64_t bytes) const {
  constexpr std::string_view kHeading = "shapejit-bytes ";
  const FileLock lock(open_lock_file(), 0, after_seconds(2));
  std::string held(64, '\0');
  held.resize(static_cast<std::size_t>(std::max<ssize_t>(::pread(lock.file().get(), held.data(), held.size(), 0), 0)));
  const bool ours = held.starts_with(kHeading);
  const auto before = ours ? parse_number(std::string_view(held).substr(kHeading.size())) : std::nullopt;
  const bool known = before && *before >= 0 && *before < 0x1p62;
  std::uint64_t total = known ? static_cast<std::uint64_t>(*before) + bytes : evict(root_, UINT64_MAX).kept_bytes;
  if (total > limit_) total = evict(root_, limit_ - limit_ / 8, fs::file_time_type::min(), added).kept_bytes;
  if (ours || held.empty()) write_all(lock.file(), text("{}{:020}", kHeading, total));
}

// Each key locks one byte of one file, so no lock files pile up.
FileLock DiskCache::lock(const EntryName& name, const std::function<bool()>& give_up) {
  const auto too_long = after_seconds(120);
  return {open_lock_file(), static_cast<std::int64_t>(hash64(name.key) >> 2), [&] { return too_long() || give_up(); }};
}

std::vector<TuningRecord> DiskCache::tuning_records() {
  try {
    const Trust trust = check_trusted(root_);
    const fs::path file = root_ / kTuningFile;
    const FileReading reading = try_reading(file);
    if (!ownership_of(file) || !accepts(trust, file, reading)) return {};
    return records_in(file, reading);
  } catch (const std::runtime_error&) {
    return {};  // the first kernel that is wanted will say why
  }
}

void DiskCache::add(const TuningRecord& record) {
  const Trust trust = prepare(root_);
  const fs::path file = root_ / kTuningFile;
  trust.check(file);
  LineFile(file).add(std::array{format_record(record)});
  trust.share(file);
}

std::optional<std::string> DiskCache::trouble() {
  try {
    prepare(root_);
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  if (::access(root_.c_str(), W_OK) != 0) return text("cannot write to {}: {}", root_.string(), system_message(errno));
  return std::nullopt;
}

}  // namespace shapejit::detail
