#include "core/options.hpp"

#include <cmath>
#include <filesystem>

#include "core/error.hpp"
#include "core/log.hpp"

namespace shapejit::detail {
namespace {

std::optional<std::string> default_cache_dir() {
  if (auto chosen = environment("SHAPEJIT_CACHE_DIR")) return chosen;
  if (auto caches = environment("XDG_CACHE_HOME")) return *caches + "/shapejit";
  if (auto home = environment("HOME")) return *home + "/.cache/shapejit";
  return std::nullopt;
}

// The value that a variable names, in any letter case; the first if it is unset.
template <class Value>
Value chosen_by(const char* variable, const std::vector<std::pair<std::string, Value>>& choices) {
  const std::string name = environment(variable).value_or(choices[0].first);
  for (const auto& [word, value] : choices) {
    if (word == lowercase(name)) return value;
  }
  reject("{} is '{}'; use {}", variable, name, one_of(names_in(choices)));
}

Seconds default_timeout() {
  const std::string word = environment("SHAPEJIT_TIMEOUT").value_or("60");
  const auto seconds = parse_number(word);
  if (!seconds) reject("SHAPEJIT_TIMEOUT is '{}'; give a number of seconds, such as 60", word);
  return Seconds(*seconds);
}

std::vector<std::string> default_bundles() {
  std::vector<std::string> folders = split(environment("SHAPEJIT_BUNDLE").value_or(""), ':');
  std::erase(folders, "");
  return folders;
}

std::uint64_t default_cache_limit() {
  try {
    return parse_bytes(environment("SHAPEJIT_CACHE_LIMIT").value_or("2G"));
  } catch (const Error& error) {
    reject("SHAPEJIT_CACHE_LIMIT: {}", error.what());
  }
}

std::size_t default_loaded_limit() {
  const std::string word = environment("SHAPEJIT_LOADED_LIMIT").value_or("1024");
  const double count = parse_number(word).value_or(0);
  const bool whole = count >= 1 && count <= 1e15 && count == std::floor(count);
  if (!whole) reject("SHAPEJIT_LOADED_LIMIT is '{}'; give a whole number from 1 on, such as 1024", word);
  return static_cast<std::size_t>(count);
}

// Absolute, because binaries name the files in it.
std::string resolve_debug_dir(const Options& options) {
  const std::string folder = options.debug_dir.value_or(environment("SHAPEJIT_DEBUG_DIR").value_or(""));
  if (folder.empty()) return {};
  if (options.jit == Jit::off)
    reject("SHAPEJIT_DEBUG_DIR is '{}', which compiles every kernel, but SHAPEJIT_JIT is off; unset one", folder);
  std::error_code error;
  const std::filesystem::path path = std::filesystem::absolute(folder, error);
  if (error) reject("SHAPEJIT_DEBUG_DIR is '{}', but the working directory is gone; give an absolute path", folder);
  // NVRTC copies the path into PTX as it is.
  if (path.native().find_first_of("\"\\\n") != std::string::npos)
    reject("SHAPEJIT_DEBUG_DIR is '{}', but its path must hold no quote, backslash or line break", path.native());
  return path;
}

}  // namespace

void check_timeout(Seconds timeout) {
  const bool in_range = timeout.count() > 0 && timeout.count() <= 1e9;
  if (!in_range) reject("the timeout (SHAPEJIT_TIMEOUT) is {} s; it must be above 0 and at most 1e9", timeout.count());
}

Options resolve_options(Options options) {
  if (!options.cache_dir || options.cache_dir->empty()) options.cache_dir = default_cache_dir();
  if (!options.device)
    options.device = chosen_by<Backend>("SHAPEJIT_DEVICE", {{"cuda", Backend::cuda}, {"emulator", Backend::emulator}});
  if (!options.timeout) options.timeout = default_timeout();
  check_timeout(*options.timeout);
  if (!options.bundles) options.bundles = default_bundles();
  if (!options.jit)
    options.jit = chosen_by<Jit>("SHAPEJIT_JIT",
                                 {{"blocking", Jit::blocking}, {"background", Jit::background}, {"off", Jit::off}});
  if (!options.trace) options.trace = environment("SHAPEJIT_TRACE").value_or("");
  if (!options.cache_limit) options.cache_limit = default_cache_limit();
  if (!options.loaded_limit) options.loaded_limit = default_loaded_limit();
  if (options.loaded_limit == 0U) reject("Options::loaded_limit is 0, but must be at least 1");
  if (!options.transport)
    options.transport = chosen_by<Transport>(
        "SHAPEJIT_TRANSPORT", {{"auto", Transport::automatic}, {"ipc", Transport::ipc}, {"nccl", Transport::nccl}});
  options.debug_dir = resolve_debug_dir(options);
  if (!options.log) options.log = environment("SHAPEJIT_LOG");
  if (options.log) set_log_level(*options.log);
  return options;
}

}  // namespace shapejit::detail

std::uint64_t shapejit::parse_bytes(std::string_view amount) {
  std::string word = detail::lowercase(amount);
  std::erase(word, ' ');
  for (const char letter : {'b', 'i'}) {
    if (word.ends_with(letter)) word.pop_back();
  }
  const auto unit = word.empty() ? std::string_view::npos : std::string_view("kmgt").find(word.back());
  if (unit != std::string_view::npos) word.pop_back();
  const double bytes = std::ldexp(detail::parse_number(word).value_or(-1), 10 * static_cast<int>(unit + 1));
  const bool in_range = bytes >= 0 && bytes <= 0x1p62;
  if (!in_range) detail::reject("'{}' is not a number of bytes; write it as 1500000, 512M or 2G", amount);
  return static_cast<std::uint64_t>(bytes);
}

const char* shapejit::to_string(Transport transport) {
  return transport == Transport::ipc ? "ipc" : transport == Transport::nccl ? "nccl" : "auto";
}
