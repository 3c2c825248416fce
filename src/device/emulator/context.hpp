// The emulator's context, and the parts of it that have sources of their own.
#pragma once

#include "device/context.hpp"

namespace shapejit::detail::emulated {

inline constexpr std::size_t kSharedBytesPerBlock = 227 << 10;
inline constexpr std::size_t kStaticSharedBytes = 48 << 10;

std::shared_ptr<Context> make_context();

std::shared_ptr<const Function> load_function(const Binary& binary);

// The twin of cuBLASLt's product. It refuses the layouts that cuBLASLt would.
void matmul(const Matmul& product);

// The twin of cuFFT's real transforms.
void transform(const Transforms& transforms);

// NCCL's twin, over POSIX shared memory. Like NCCL it has no timeout; what NCCL leaves undefined, it reports.
Invitation invite();
std::shared_ptr<Communicator> connect(const Invitation& invitation, int rank, int size, Seconds patience);

inline constexpr int kPoison = 0xff;  // a NaN in every floating type

// Exactly `bytes` long, so that AddressSanitizer sees an overrun.
Memory allocate_poisoned(std::size_t bytes);

Memory map_shared(const Descriptor& file, std::size_t bytes);

ExportedHeap export_heap(std::size_t bytes);
Memory import_heap(std::size_t bytes, Sharing sharing, const HeapHandle& handle);

// The emulator does work when it is queued, so its streams matter only while they capture.
using Work = std::function<void()>;

struct EmulatedStream {
  std::vector<Work>* captured = nullptr;
};

inline std::vector<Work>* captured_on(Stream stream) {
  return stream == nullptr ? nullptr : reinterpret_cast<EmulatedStream*>(stream)->captured;
}

inline void submit(Stream stream, Work work) {
  if (auto* captured = captured_on(stream)) {
    captured->push_back(std::move(work));
  } else {
    work();
  }
}

}  // namespace shapejit::detail::emulated
