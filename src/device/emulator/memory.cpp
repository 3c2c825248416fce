#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "core/error.hpp"
#include "device/emulator/context.hpp"

namespace shapejit::detail::emulated {

Memory map_shared(const Descriptor& file, std::size_t bytes) {
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED)
    fail(ErrorKind::device, "the emulator could not map shared memory: {}", system_message(errno));
  return {start, [bytes](void* mapped) { ::munmap(mapped, bytes); }};
}

Memory allocate_poisoned(std::size_t bytes) {
  constexpr std::align_val_t kAlignment{1024};
  void* start = ::operator new(bytes, kAlignment, std::nothrow);
  if (start == nullptr) fail(ErrorKind::device, "the emulator could not allocate {} bytes", bytes);
  std::memset(start, kPoison, bytes);
  return {start, [](void* held) { ::operator delete(held, kAlignment); }};
}

ExportedHeap export_heap(std::size_t bytes) {
  Descriptor file(::memfd_create("shapejit-heap", MFD_CLOEXEC));
  if (!file || ::ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) {
    fail(ErrorKind::device, "the emulator could not create a heap of {} bytes: {}", bytes, system_message(errno));
  }
  ExportedHeap heap{.memory = map_shared(file, bytes), .handle = {}};
  // The twin of a legacy handle: plain bytes by which another process finds the memory.
  const std::string path = text("/proc/{}/fd/{}", ::getpid(), file.get());
  std::memcpy(heap.handle.legacy.data(), path.c_str(), path.size() + 1);
  heap.handle.descriptor = std::move(file);
  return heap;
}

Memory import_heap(std::size_t bytes, Sharing sharing, const HeapHandle& handle) {
  if (sharing != Sharing::legacy_ipc) return map_shared(handle.descriptor, bytes);
  return map_shared(Descriptor(::open(reinterpret_cast<const char*>(handle.legacy.data()), O_RDWR | O_CLOEXEC)), bytes);
}

}  // namespace shapejit::detail::emulated
