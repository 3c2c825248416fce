// shapejit cache list, verify, prune and clear.
#include <algorithm>

#include "report.hpp"
#include "request.hpp"

namespace shapejit::cli {
namespace {

using State = CacheEntry::State;

constexpr double kSecondsPerDay = 86400;

Options settings_of(const Request& request) {
  if (!request.device.empty()) refuse_option("--device", "a cache holds the kernels of every device; leave it out");
  if (!request.folder.empty() && !request.cache_dir.empty())
    refuse_option("--cache-dir", "the folder " + request.folder + " is named too; give one of them");
  Options options = options_of(request);
  options.bundles.emplace();
  if (!request.folder.empty()) options.cache_dir = request.folder;
  options = Engine(options).options();
  if (!options.cache_dir) throw Error(ErrorKind::argument, "there is no cache, since HOME is unset; name a folder");
  return options;
}

std::string name_of(State state) {
  constexpr std::array kNames{"unchecked", "sound", "damaged", "partial", "stale", "missing"};
  return kNames.at(static_cast<std::size_t>(state));
}

std::string mebibytes(std::uint64_t bytes) { return figure(static_cast<double>(bytes) / (1 << 20)) + " MiB"; }

void report_entries(const Request& request, const std::string& folder, const std::vector<CacheEntry>& entries) {
  Json listed = Json::array();
  std::uint64_t bytes = 0;
  std::map<State, std::size_t> counts;
  for (const CacheEntry& entry : entries) {
    bytes += entry.bytes;
    ++counts[entry.state];
    if (request.json) {
      listed.push_back({{"path", entry.path},
                        {"arch", entry.arch},
                        {"label", entry.label},
                        {"bytes", entry.bytes},
                        {"unused_seconds", entry.unused_for.count()},
                        {"state", name_of(entry.state)},
                        {"compiler", entry.compiler}});
    } else if (entry.state == State::unchecked) {
      say(entry.arch + "  " + entry.label + "  " + counted(entry.bytes, "byte") + ", unused for " +
          counted(static_cast<long>(entry.unused_for.count() / kSecondsPerDay), "day"));
    } else if (entry.state != State::sound) {
      say(name_of(entry.state) + "  " + entry.path);
    }
  }
  if (request.json) return print_json({{"folder", folder}, {"bytes", bytes}, {"entries", listed}});
  std::string summary = folder + ": " + counted(entries.size(), "kernel") + ", " + mebibytes(bytes);
  for (const auto& [state, count] : counts) {
    if (state != State::unchecked) summary += ", " + std::to_string(count) + " " + name_of(state);
  }
  say(summary);
}

int report_removal(const Request& request, const std::string& folder, const Removal& removal) {
  if (request.json) {
    print_json({{"folder", folder},
                {"removed", removal.removed},
                {"removed_bytes", removal.removed_bytes},
                {"kept", removal.kept},
                {"kept_bytes", removal.kept_bytes}});
  } else {
    say(folder + ": removed " + counted(removal.removed, "file") + " (" + mebibytes(removal.removed_bytes) +
        "), kept " + std::to_string(removal.kept) + " (" + mebibytes(removal.kept_bytes) + ")");
  }
  return 0;
}

}  // namespace

int cache_list(const Request& request) {
  const std::string folder = *settings_of(request).cache_dir;
  report_entries(request, folder, list_cache(folder));
  return 0;
}

int cache_verify(const Request& request) {
  const std::string folder = *settings_of(request).cache_dir;
  const std::vector<CacheEntry> entries = verify_cache(folder);
  report_entries(request, folder, entries);
  const bool ok = std::ranges::all_of(
      entries, [](const CacheEntry& entry) { return entry.state == State::sound || entry.state == State::partial; });
  if (!ok && !request.json) say(how_to_repair(folder));
  return ok ? 0 : kFailed;
}

int cache_prune(const Request& request) {
  const Options options = settings_of(request);
  Pruning limits{.max_bytes = request.max_size.empty() ? options.cache_limit : parse_bytes(request.max_size)};
  if (request.unused_days) limits.unused_for = Seconds(*request.unused_days * kSecondsPerDay);
  return report_removal(request, *options.cache_dir, prune_cache(*options.cache_dir, limits));
}

int cache_clear(const Request& request) {
  const std::string folder = *settings_of(request).cache_dir;
  return report_removal(request, folder, clear_cache(folder, request.with_tuning));
}

}  // namespace shapejit::cli
