// A driver for two GPUs whose memory is the host's, and which run no kernel. Its other functions do nothing.
//
// MOCK_CUDA is its release, as 12040. MOCK_NO_PEERS denies peer access, and with MOCK_LOSES_WRITES that is allowed, but
// what is written to a peer's memory never gets there. With MOCK_MIG the two are instances of one card.
// With MOCK_SHOWS_ORDER it prints each launch, and each wait of one stream for another.
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

constexpr int kSuccess = 0, kInvalidImage = 200, kNotSupported = 801;
constexpr std::uint64_t kImported = std::uint64_t{1} << 32;  // beside a handle's file descriptor

// A context is its GPU's number plus one.
thread_local std::array<std::uint64_t, 8> contexts{};
thread_local std::size_t depth = 0;

constexpr std::uint64_t kOwnStream = 99;  // every one that it makes
thread_local std::uint64_t recorded = 0;  // the stream of the latest event

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }
int release() { return static_cast<int>(std::strtol(std::getenv("MOCK_CUDA"), nullptr, 10)); }

template <class T, class Value>
int give(T* result, Value value) {
  *result = static_cast<T>(value);
  return kSuccess;
}

}  // namespace

extern "C" {

int cuDriverGetVersion(int* version) { return give(version, release()); }
int cuGetErrorName(int /*result*/, const char** name) { return give(name, "MOCK_ERROR"); }
int cuGetErrorString(int /*result*/, const char** words) { return give(words, "the mock refuses"); }

int cuDeviceGetCount(int* count) { return give(count, 2); }
int cuDeviceGet(int* device, int number) { return give(device, number); }
int cuDeviceGetUuid(char* uuid, int device) { return give(uuid, is_set("MOCK_MIG") ? 0 : device); }
int cuDeviceGetUuid_v2(char* uuid, int device) { return give(uuid, device); }
int cuDeviceCanAccessPeer(int* can, int /*from*/, int /*to*/) { return give(can, !is_set("MOCK_NO_PEERS")); }

int cuDeviceGetAttribute(int* value, int which, int /*device*/) {
  constexpr int kMajor = 75, kMinor = 76, kMultiprocessors = 16;
  return give(value, which == kMajor ? 8 : which == kMinor ? 0 : which == kMultiprocessors ? 10 : 1 << 17);
}

int cuDevicePrimaryCtxRetain(std::uint64_t* context, int device) { return give(context, device + 1); }
int cuCtxGetCurrent(std::uint64_t* context) { return give(context, contexts.at(depth)); }
int cuCtxGetDevice(int* device) { return give(device, contexts.at(depth) - 1); }
int cuCtxGetId(std::uint64_t context, std::uint64_t* id) {
  return give(id, context != 0 ? context : contexts.at(depth));
}
int cuCtxPushCurrent_v2(std::uint64_t context) { return give(&contexts.at(++depth), context); }
int cuCtxPopCurrent_v2(std::uint64_t* context) { return give(context, contexts.at(depth--)); }

// CUDA 13 raised the ABI version in the header of a cubin from 7 to 8.
int cuModuleLoadData(void** /*module*/, const char* image) {
  return image[8] > 7 && release() < 13000 ? kInvalidImage : kSuccess;
}

int cuMemAlloc_v2(void** memory, std::size_t bytes) { return give(memory, std::malloc(bytes)); }
int cuMemHostAlloc(void** memory, std::size_t bytes) { return give(memory, std::malloc(bytes)); }
int cuIpcGetMemHandle() { return kNotSupported; }

int cuMemcpyAsync(void* to, const void* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
  return kSuccess;
}

// An address whose upper half is 1 or 2 is on the first or second GPU. It knows no other.
int cuPointerGetAttributes(unsigned count, const int* asked, int** answers, std::uint64_t address) {
  constexpr int kMemoryType = 2, kOnDevice = 2;
  const auto gpu = static_cast<int>(address >> 32) - 1;
  for (unsigned i = 0; i < count && (gpu == 0 || gpu == 1); ++i)
    *answers[i] = asked[i] == kMemoryType ? kOnDevice : gpu;
  return kSuccess;
}

int cuStreamCreate(std::uint64_t* stream) { return give(stream, kOwnStream); }
int cuEventRecord(void* /*event*/, std::uint64_t stream) { return give(&recorded, stream); }

int cuStreamWaitEvent(std::uint64_t stream) {
  if (is_set("MOCK_SHOWS_ORDER")) std::printf("%lu waits for %lu\n", stream, recorded);
  return kSuccess;
}

int cuLaunchKernelEx(const std::uint64_t* launch) {
  constexpr int kStreamWord = 4;
  if (is_set("MOCK_SHOWS_ORDER"))
    std::printf("launch on %lu of GPU %lu\n", launch[kStreamWord], contexts.at(depth) - 1);
  return kSuccess;
}

int cuMemGetAllocationGranularity(std::size_t* page) { return give(page, ::getpagesize()); }
int cuMemExportToShareableHandle(int* file, std::uint64_t handle) {
  return give(file, ::dup(static_cast<int>(handle)));
}
int cuMemImportFromShareableHandle(std::uint64_t* handle, int file) { return give(handle, kImported | ::dup(file)); }

int cuMemCreate(std::uint64_t* handle, std::size_t bytes) {
  *handle = ::memfd_create("heap", 0);
  return ::ftruncate(static_cast<int>(*handle), static_cast<off_t>(bytes));
}

int cuMemAddressReserve(void** start, std::size_t bytes) {
  return give(start, ::mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

int cuMemMap(void* start, std::size_t bytes, std::size_t /*offset*/, std::uint64_t handle) {
  const int kind = handle >= kImported && is_set("MOCK_LOSES_WRITES") ? MAP_PRIVATE : MAP_SHARED;
  const void* mapped = ::mmap(start, bytes, PROT_READ | PROT_WRITE, kind | MAP_FIXED, static_cast<int>(handle), 0);
  return mapped == start ? kSuccess : kNotSupported;
}
}
