#include "device/cuda/context.hpp"

namespace shapejit::detail::cuda {
namespace {

constexpr auto kDescriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

CUmemAllocationProp shareable_on(const ContextRef& context) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.requestedHandleTypes = kDescriptor;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = context.device;
  return properties;
}

std::size_t whole_pages(const ContextRef& context, std::size_t bytes) {
  const CUmemAllocationProp properties = shareable_on(context);
  std::size_t page = 0;
  check(driver().cuMemGetAllocationGranularity(&page, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
        "read the page size");
  return (bytes + page - 1) / page * page;
}

// A mapping keeps the memory alive, in every process that has one, so the handle is needed only until then.
Memory held_until_mapped(const ContextRef& context, CUmemGenericAllocationHandle physical) {
  return own(context, to_pointer(physical), [](void* held) { driver().cuMemRelease(to_address(held)); });
}

Memory map(const ContextRef& context, CUmemGenericAllocationHandle physical, std::size_t bytes) {
  CUdeviceptr address = 0;
  check(driver().cuMemAddressReserve(&address, bytes, 0, 0, 0), "reserve addresses for a heap");
  Memory memory = own(context, to_pointer(address), [bytes](void* start) {
    driver().cuMemUnmap(to_address(start), bytes);
    driver().cuMemAddressFree(to_address(start), bytes);
  });
  check(driver().cuMemMap(address, bytes, 0, physical, 0), "map a heap");
  const CUmemAccessDesc access{shareable_on(context).location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  check(driver().cuMemSetAccess(address, bytes, &access, 1), "give this GPU access to a heap");
  return memory;
}

}  // namespace

Memory allocate(const ContextRef& context, std::size_t bytes) {
  const ScopedContextAside entered(context);
  CUdeviceptr address = 0;
  check(driver().cuMemAlloc(&address, std::max<std::size_t>(bytes, 1)), "allocate memory");
  return own(context, to_pointer(address), [](void* start) { driver().cuMemFree(to_address(start)); });
}

ExportedHeap export_heap(const ContextRef& context, std::size_t bytes, Sharing sharing) {
  const ScopedContextAside entered(context);
  ExportedHeap heap;
  if (sharing == Sharing::legacy_ipc) {
    // A smaller allocation would share its 2 MiB block, which is what the handle exports, with strangers.
    heap.memory = allocate(context, std::max(bytes, std::size_t{2} << 20));
    CUipcMemHandle handle{};
    check(driver().cuIpcGetMemHandle(&handle, to_address(heap.memory.get())), "export a heap by legacy IPC");
    heap.handle.legacy = std::bit_cast<LegacyHandle>(handle);
    return heap;
  }
  const CUmemAllocationProp properties = shareable_on(context);
  const std::size_t size = whole_pages(context, bytes);
  CUmemGenericAllocationHandle physical = 0;
  check(driver().cuMemCreate(&physical, size, &properties, 0), "allocate a shareable heap");
  const Memory held = held_until_mapped(context, physical);
  int descriptor = -1;
  check(driver().cuMemExportToShareableHandle(&descriptor, physical, kDescriptor, 0), "export a heap");
  heap.handle.descriptor = Descriptor(descriptor);
  heap.memory = map(context, physical, size);
  return heap;
}

Memory import_heap(const ContextRef& context, std::size_t bytes, Sharing sharing, const HeapHandle& handle) {
  const ScopedContextAside entered(context);
  if (sharing == Sharing::legacy_ipc) {
    CUdeviceptr address = 0;
    check(driver().cuIpcOpenMemHandle(&address, std::bit_cast<CUipcMemHandle>(handle.legacy),
                                      CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
          "open a peer's heap by legacy IPC");
    return own(context, to_pointer(address), [](void* start) { driver().cuIpcCloseMemHandle(to_address(start)); });
  }
  CUmemGenericAllocationHandle physical = 0;
  void* descriptor = to_pointer(static_cast<CUdeviceptr>(handle.descriptor.get()));
  check(driver().cuMemImportFromShareableHandle(&physical, descriptor, kDescriptor), "import a peer's heap");
  const Memory held = held_until_mapped(context, physical);
  return map(context, physical, whole_pages(context, bytes));
}

}  // namespace shapejit::detail::cuda
