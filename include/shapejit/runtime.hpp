// Memory, streams and graphs, for programs that have no CUDA runtime of their own or that also run in the emulator.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "shapejit/engine.hpp"
#include "shapejit/export.hpp"

namespace shapejit {

namespace detail {
class Context;
}

// Uninitialised device memory. Copies share it.
class SHAPEJIT_API Buffer {
 public:
  Buffer(Engine& engine, std::size_t bytes, std::optional<Device> device = {});

  template <class T = void>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(memory_.get());
  }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  // The buffer's start as a contiguous tensor.
  [[nodiscard]] Tensor tensor(DType dtype, const Dims& sizes) const;

  // Both are ordered on `stream`, and wait for it.
  void upload(std::span<const std::byte> from, Stream stream = nullptr) const;
  void download(std::span<std::byte> to, Stream stream = nullptr) const;

 private:
  std::shared_ptr<detail::Context> context_;
  std::shared_ptr<void> memory_;
  std::size_t bytes_;
};

// Queues the work that was captured, each time it is called.
using Graph = std::function<void(Stream)>;

// A stream that does not synchronise with the default one. It converts to Stream.
class SHAPEJIT_API OwnedStream {
 public:
  explicit OwnedStream(Engine& engine, std::optional<Device> device = {});

  operator Stream() const { return stream_.get(); }

  // Records what `queue` puts on this stream, without running it.
  [[nodiscard]] Graph capture(const std::function<void()>& queue) const;

  // Runs what `queue` puts on this stream, and returns the device's time for it.
  [[nodiscard]] Seconds time(const std::function<void()>& queue) const;

 private:
  std::shared_ptr<detail::Context> context_;
  std::shared_ptr<CUstream_st> stream_;
};

// The GPU of device, managed or pinned memory; for an engine that emulates, the host. Nothing for an address that the
// engine's kernels could not read.
SHAPEJIT_API std::optional<Device> device_holding(const Engine& engine, const void* address);

// What is queued on `later` from now on waits for what `earlier` now holds. The host does not wait.
SHAPEJIT_API void order_streams(const Engine& engine, Stream earlier, Stream later, std::optional<Device> device = {});

}  // namespace shapejit
