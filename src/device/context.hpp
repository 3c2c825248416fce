// All that the engine asks of a device. cuda/ and emulator/ implement it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/arch.hpp"
#include "core/binary.hpp"
#include "core/files.hpp"
#include "device/symbols.hpp"
#include "shapejit/group.hpp"
#include "shapejit/runtime.hpp"
#include "shapejit/tensor_map.hpp"

namespace shapejit::detail {

using Memory = std::shared_ptr<void>;

class Function {
 public:
  explicit Function(const Binary& binary)
      : name_(binary.name), parameters_(binary.parameters), symbols_(read_symbols(binary)) {}
  virtual ~Function() = default;

  virtual void launch(const Launch& launch, void** arguments) const = 0;
  // The same, for a caller who knows that the function's context is the current one, and that no graph captures.
  virtual void launch_directly(const Launch& where, void** arguments) const { launch(where, arguments); }
  [[nodiscard]] virtual int occupancy(int threads, std::size_t shared_bytes) const = 0;
  [[nodiscard]] virtual void* native_handle() const = 0;

  // Whether something that does not share this object may still launch it: a graph, or whoever has had its handle.
  [[nodiscard]] virtual bool held_elsewhere() const = 0;

  [[nodiscard]] const std::vector<std::uint32_t>& parameters() const { return parameters_; }

  [[nodiscard]] const ModuleSymbols& symbols() const { return symbols_; }
  [[nodiscard]] virtual Tensor variable(const ModuleVariable& which) const = 0;
  virtual void copy(void* to, const void* from, std::size_t bytes, Stream stream) const = 0;  // waits

 protected:
  std::string name_;
  std::vector<std::uint32_t> parameters_;
  ModuleSymbols symbols_;
};

// One of its strides is 1, and the other is at least that axis's size.
struct Matrix {
  void* data;
  std::int64_t rows, columns, row_stride, column_stride;
};

// out = x * transpose(weight) + bias, summed in f32. The output must be row-major.
struct Matmul {
  DType dtype;
  Matrix out, x, weight;
  const void* bias;  // contiguous, or null
  void* workspace;
  std::size_t workspace_bytes;
};

// Real Fourier transforms in place, unscaled. A row is size + 2 floats, or size / 2 + 1 complex values.
struct Transforms {
  std::int64_t size, rows;
  bool inverse;
  void* data = nullptr;
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
};

// What another rank needs in order to map a heap: a descriptor for VMM, or bytes for legacy IPC.
using LegacyHandle = std::array<std::byte, 64>;
struct HeapHandle {
  Descriptor descriptor{};
  LegacyHandle legacy{};
};

struct ExportedHeap {
  Memory memory;
  HeapHandle handle;
};

// What rank 0 gives the others so that they can find it.
using Invitation = std::array<std::byte, 128>;

struct Transfer {
  void* data;
  std::size_t bytes;
  int peer;
};

// Point-to-point transfers between ranks that share no memory: NCCL, or its emulated twin.
// One thread at a time transfers. Another may call the rest meanwhile.
class Communicator {
 public:
  virtual ~Communicator() = default;

  // Queues all as one round. A send and its receive must have the same size, and only `abort` ends a wait for either.
  // False if they could not be queued.
  virtual bool transfer(std::span<const Transfer> sends, std::span<const Transfer> receives, Stream stream) = 0;

  // Likewise queues an all-gather of `bytes` from each rank.
  virtual bool all_gather(const void* mine, void* all, std::size_t bytes, Stream stream) = 0;

  // What went wrong, if anything has. It does not wait for a transfer.
  virtual std::optional<std::string> trouble() = 0;

  // Either is the last call that does anything. Both wait for graphs that hold transfers to be destroyed.
  virtual void finish() noexcept = 0;
  virtual void abort() noexcept = 0;
};

using Uuid = std::array<char, 16>;

struct Properties {
  DeviceInfo info;
  Arch arch;
  Uuid uuid{};
  std::uint64_t context_id = 0;  // unique within the process
};

// A CUDA context, or the emulator. Any thread may call it, whichever context is current there.
class Context : public std::enable_shared_from_this<Context> {
 public:
  virtual ~Context() = default;

  [[nodiscard]] const Properties& properties() const { return properties_; }

  virtual std::shared_ptr<const Function> load(const Binary& binary) = 0;
  virtual void matmul(const Matmul& product, Stream stream) = 0;
  // Transforms take a power of two of rows, up to as many as were planned. Planning may wait for the device.
  virtual void plan_transforms(const Transforms& /*most*/) {}
  virtual void transform(const Transforms& transforms, Stream stream) = 0;
  virtual TensorMap tensor_map(const Tensor& tensor, const Dims& box, Swizzle swizzle) = 0;

  virtual Memory allocate(std::size_t bytes) = 0;
  virtual Memory allocate_workspace(std::size_t bytes, Stream stream) = 0;  // freed in stream order
  virtual void reserve_workspace() {}                     // so that the first calls need not go to the system
  virtual Memory allocate_status(std::size_t bytes) = 0;  // zeros; both host and device reach it
  virtual void copy(void* to, const void* from, std::size_t bytes, Stream stream) = 0;  // waits

  // False only if the driver says that kernels here cannot reach that GPU's memory. It knows none that is hidden.
  virtual bool may_reach(const Uuid& /*gpu*/) { return true; }

  // A new heap holds zeros.
  virtual ExportedHeap export_heap(std::size_t bytes, Sharing sharing) = 0;
  virtual Memory import_heap(std::size_t bytes, Sharing sharing, const HeapHandle& handle) = 0;

  // Throws if this rank could not connect. Only rank 0's invitation is of use.
  virtual Invitation invite(int rank) = 0;
  virtual std::shared_ptr<Communicator> connect(const Invitation& invitation, int rank, int size, Seconds patience) = 0;

  virtual std::shared_ptr<CUstream_st> create_stream() = 0;
  virtual void synchronize(Stream stream) = 0;
  virtual void synchronize_all() noexcept = 0;  // leaves captures that are under way intact
  virtual bool capturing(Stream stream) = 0;
  virtual Graph capture(Stream stream, const std::function<void()>& queue) = 0;
  virtual Seconds time(Stream stream, const std::function<void()>& queue) = 0;
  virtual void hold(Stream /*stream*/, Seconds /*pause*/) {}  // so that the host can get ahead of the device

 protected:
  explicit Context(Properties properties) : properties_(std::move(properties)) {}

 private:
  Properties properties_;
};

// Throws for a geometry that no device of these properties would take, in the words of the launch.
void check_launch(const std::string& kernel, const Launch& launch, int max_threads, std::size_t max_shared_bytes);

}  // namespace shapejit::detail
