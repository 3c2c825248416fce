#include "device/emulator/context.hpp"

#include <unistd.h>

#include <cstring>

#include "core/error.hpp"
#include "device/emulator/multiprocessor.hpp"

namespace shapejit::detail::emulated {
namespace {

Properties emulator_properties() {
  return {.info = {.device = Device::host(),
                   .name = "emulator",
                   .arch = kEmulatorArch.name(),
                   .multiprocessors = kMultiprocessors,
                   .shared_bytes_per_block = kSharedBytesPerBlock,
                   .memory_bytes = static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE))},
          .arch = kEmulatorArch};
}

class EmulatedContext final : public Context {
 public:
  EmulatedContext() : Context(emulator_properties()) {}

  std::shared_ptr<const Function> load(const Binary& binary) override { return load_function(binary); }

  void matmul(const Matmul& product, Stream stream) override {
    submit(stream, [product] { emulated::matmul(product); });
  }

  void transform(const Transforms& transforms, Stream stream) override {
    submit(stream, [transforms] { emulated::transform(transforms); });
  }

  TensorMap tensor_map(const Tensor& /*tensor*/, const Dims& /*box*/, Swizzle /*swizzle*/) override {
    fail(ErrorKind::unavailable,
         "make_tensor_map: the emulator has no tensor maps; run this on a GPU of sm_90 or later");
  }

  Memory allocate(std::size_t bytes) override { return allocate_poisoned(bytes); }

  Memory allocate_workspace(std::size_t bytes, Stream stream) override {
    Memory memory = allocate_poisoned(bytes);
    submit(stream, [memory] {});  // a graph keeps it
    return memory;
  }

  Memory allocate_status(std::size_t bytes) override {
    Memory memory = allocate_poisoned(bytes);
    std::memset(memory.get(), 0, bytes);
    return memory;
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    synchronize(stream);
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  ExportedHeap export_heap(std::size_t bytes, Sharing /*sharing*/) override { return emulated::export_heap(bytes); }

  Memory import_heap(std::size_t bytes, Sharing sharing, const HeapHandle& handle) override {
    return emulated::import_heap(bytes, sharing, handle);
  }

  Invitation invite(int /*rank*/) override { return emulated::invite(); }

  std::shared_ptr<Communicator> connect(const Invitation& invitation, int rank, int size, Seconds patience) override {
    return emulated::connect(invitation, rank, size, patience);
  }

  std::shared_ptr<CUstream_st> create_stream() override {
    const auto stream = std::make_shared<EmulatedStream>();
    return {stream, reinterpret_cast<Stream>(stream.get())};
  }

  void synchronize(Stream stream) override {
    if (capturing(stream)) fail(ErrorKind::device, "a stream cannot be waited for while it captures a graph");
  }

  void synchronize_all() noexcept override {}

  bool capturing(Stream stream) override { return captured_on(stream) != nullptr; }

  Graph capture(Stream stream, const std::function<void()>& queue) override {
    std::vector<Work> captured;
    auto* emulated = reinterpret_cast<EmulatedStream*>(stream);
    emulated->captured = &captured;
    const std::unique_ptr<EmulatedStream, void (*)(EmulatedStream*)> end(
        emulated, [](EmulatedStream* it) { it->captured = nullptr; });
    queue();
    return [captured](Stream target) {
      for (const Work& work : captured) submit(target, work);
    };
  }

  Seconds time(Stream /*stream*/, const std::function<void()>& queue) override {
    const auto start = std::chrono::steady_clock::now();
    queue();
    return std::chrono::steady_clock::now() - start;
  }
};

}  // namespace

std::shared_ptr<Context> make_context() { return std::make_shared<EmulatedContext>(); }

}  // namespace shapejit::detail::emulated
