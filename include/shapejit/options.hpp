#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shapejit/export.hpp"
#include "shapejit/tensor.hpp"

namespace shapejit {

enum class Backend : std::uint8_t { cuda, emulator };

// What a call does about a kernel that is neither in a bundle nor in the cache.
enum class Jit : std::uint8_t {
  blocking,    // waits for the compiler
  background,  // runs the generic plan until the exact one has compiled
  off,         // runs a stored generic plan and warns, or else fails
};

// How a group's ranks reach each other.
enum class Transport : std::uint8_t {
  automatic,  // ipc if every rank can map every other's memory, else nccl
  ipc,
  nccl,
};

// "auto", "ipc" or "nccl".
SHAPEJIT_API const char* to_string(Transport transport);

using Seconds = std::chrono::duration<double>;

// Returns 256-byte aligned workspace for work on `stream`. The pointer is dropped once that work is queued, not
// finished, as stream-ordered allocators expect.
using Allocator = std::function<std::shared_ptr<void>(std::size_t bytes, Device device, Stream stream)>;

// An option left empty comes from its environment variable, or else has its default.
struct Options {
  std::optional<std::string> cache_dir{};  // SHAPEJIT_CACHE_DIR; $XDG_CACHE_HOME/shapejit
  std::optional<Backend> device{};         // SHAPEJIT_DEVICE; cuda
  std::optional<Seconds> timeout{};        // SHAPEJIT_TIMEOUT; 60 s to wait for a peer
  std::optional<std::string> log{};        // SHAPEJIT_LOG; warn. The level is the whole process's
  Allocator allocator{};                   // a stream-ordered pool of the engine's own
  std::string plan{};                      // the candidate plan to use wherever a problem has one of this name
  std::optional<std::vector<std::string>> bundles{};  // SHAPEJIT_BUNDLE; none. Searched in order, before the cache
  std::optional<Jit> jit{};                           // SHAPEJIT_JIT; blocking
  std::optional<std::string> trace{};  // SHAPEJIT_TRACE; none. The shape list that each new shape is appended to
  std::optional<std::uint64_t> cache_limit{};  // SHAPEJIT_CACHE_LIMIT; 2 GiB of kernels
  std::optional<Transport> transport{};        // SHAPEJIT_TRANSPORT; auto
  // SHAPEJIT_DEBUG_DIR; none. Compiles every kernel with line information and keeps its source here, not in the cache
  std::optional<std::string> debug_dir{};

  // SHAPEJIT_LOADED_LIMIT; 1024. The most plans that a context keeps, and the most kernels that nothing else holds
  std::optional<std::size_t> loaded_limit{};

  // Asked every 50 ms by a thread that waits for its peers. If it says yes, the groups that it waits on fail at once.
  // It must not throw.
  std::function<bool()> interrupted{};
};

// Reads "1500000", "512M", "1.5 GiB" and the like. Every unit is a power of 1024.
SHAPEJIT_API std::uint64_t parse_bytes(std::string_view amount);

}  // namespace shapejit
