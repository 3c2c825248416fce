// The driver API, opened on first use.
#pragma once

#include <cuda.h>

#include <bit>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "core/shared_library.hpp"
#include "device/cuda/current.hpp"

// CUDA 12.8 renamed this function; the first version is in every driver.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end);

// CUDA 13 declares only this function's third version. The second is in every driver.
extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                              CUgraph* graph, const CUgraphNode** dependencies, size_t* count);

namespace shapejit::detail::cuda {

struct Driver {
  Driver();

  SharedLibrary library;
  SHAPEJIT_IMPORT(cuInit);
  SHAPEJIT_IMPORT(cuDriverGetVersion);
  SHAPEJIT_IMPORT(cuGetErrorName);
  SHAPEJIT_IMPORT(cuGetErrorString);
  SHAPEJIT_IMPORT(cuDeviceGet);
  SHAPEJIT_IMPORT(cuDeviceGetCount);
  SHAPEJIT_IMPORT(cuDeviceGetName);
  SHAPEJIT_IMPORT(cuDeviceGetUuid_v2);  // the first gives all MIG instances of a card one UUID
  SHAPEJIT_IMPORT(cuDeviceCanAccessPeer);
  SHAPEJIT_IMPORT(cuDeviceGetAttribute);
  SHAPEJIT_IMPORT(cuDeviceTotalMem);
  SHAPEJIT_IMPORT(cuDevicePrimaryCtxRetain);
  SHAPEJIT_IMPORT(cuCtxGetCurrent);
  SHAPEJIT_IMPORT(cuCtxGetDevice);
  SHAPEJIT_IMPORT(cuCtxGetId);
  SHAPEJIT_IMPORT(cuCtxPushCurrent);
  SHAPEJIT_IMPORT(cuCtxPopCurrent);
  SHAPEJIT_IMPORT(cuThreadExchangeStreamCaptureMode);
  SHAPEJIT_IMPORT(cuModuleLoadData);
  SHAPEJIT_IMPORT(cuModuleUnload);
  SHAPEJIT_IMPORT(cuModuleGetFunction);
  SHAPEJIT_IMPORT(cuModuleGetGlobal);
  SHAPEJIT_IMPORT(cuFuncGetAttribute);
  SHAPEJIT_IMPORT(cuFuncSetAttribute);
  SHAPEJIT_IMPORT(cuOccupancyMaxActiveBlocksPerMultiprocessor);
  SHAPEJIT_IMPORT(cuLaunchKernelEx);
  SHAPEJIT_IMPORT(cuLaunchHostFunc);
  SHAPEJIT_IMPORT(cuTensorMapEncodeTiled);
  SHAPEJIT_IMPORT(cuMemAlloc);
  SHAPEJIT_IMPORT(cuMemFree);
  SHAPEJIT_IMPORT(cuMemHostAlloc);
  SHAPEJIT_IMPORT(cuMemFreeHost);
  SHAPEJIT_IMPORT(cuPointerGetAttributes);
  SHAPEJIT_IMPORT(cuMemcpyAsync);
  SHAPEJIT_IMPORT(cuMemsetD8Async);
  SHAPEJIT_IMPORT(cuMemPoolCreate);
  SHAPEJIT_IMPORT(cuMemPoolDestroy);
  SHAPEJIT_IMPORT(cuMemPoolSetAttribute);
  SHAPEJIT_IMPORT(cuMemAllocFromPoolAsync);
  SHAPEJIT_IMPORT(cuMemFreeAsync);
  SHAPEJIT_IMPORT(cuMemGetAllocationGranularity);
  SHAPEJIT_IMPORT(cuMemCreate);
  SHAPEJIT_IMPORT(cuMemRelease);
  SHAPEJIT_IMPORT(cuMemAddressReserve);
  SHAPEJIT_IMPORT(cuMemAddressFree);
  SHAPEJIT_IMPORT(cuMemMap);
  SHAPEJIT_IMPORT(cuMemUnmap);
  SHAPEJIT_IMPORT(cuMemSetAccess);
  SHAPEJIT_IMPORT(cuMemExportToShareableHandle);
  SHAPEJIT_IMPORT(cuMemImportFromShareableHandle);
  SHAPEJIT_IMPORT(cuIpcGetMemHandle);
  SHAPEJIT_IMPORT(cuIpcOpenMemHandle);
  SHAPEJIT_IMPORT(cuIpcCloseMemHandle);
  SHAPEJIT_IMPORT(cuStreamCreate);
  SHAPEJIT_IMPORT(cuStreamDestroy);
  SHAPEJIT_IMPORT(cuStreamSynchronize);
  SHAPEJIT_IMPORT(cuStreamQuery);
  SHAPEJIT_IMPORT(cuStreamWaitEvent);
  SHAPEJIT_IMPORT(cuStreamIsCapturing);
  SHAPEJIT_IMPORT(cuStreamGetCaptureInfo_v2);
  SHAPEJIT_IMPORT(cuUserObjectCreate);
  SHAPEJIT_IMPORT(cuGraphRetainUserObject);
  SHAPEJIT_IMPORT(cuStreamBeginCapture);
  SHAPEJIT_IMPORT(cuStreamEndCapture);
  SHAPEJIT_IMPORT(cuGraphInstantiateWithFlags);
  SHAPEJIT_IMPORT(cuGraphLaunch);
  SHAPEJIT_IMPORT(cuGraphDestroy);
  SHAPEJIT_IMPORT(cuGraphExecDestroy);
  SHAPEJIT_IMPORT(cuEventCreate);
  SHAPEJIT_IMPORT(cuEventDestroy);
  SHAPEJIT_IMPORT(cuEventRecord);
  SHAPEJIT_IMPORT(cuEventSynchronize);
  SHAPEJIT_IMPORT(cuEventElapsedTime);

  int devices = 0;
  std::string version;  // of CUDA: "13.0"

  [[nodiscard]] std::string explain(CUresult result) const;
};

// Throws if there is no driver or no GPU.
const Driver& driver();

[[noreturn]] void fail_to(const char* action, CUresult result);

inline void check(CUresult result, const char* action) {
  if (result != CUDA_SUCCESS) fail_to(action, result);
}

// A handle's address can be used again once its context is destroyed; its id cannot.
struct ContextRef {
  CUcontext handle;
  std::uint64_t id;
  int device;
};

// The caller's context if that is on `device`, else the device's primary one.
ContextRef context_on(int device);

// Makes a context current for a scope.
class ScopedContext {
 public:
  explicit ScopedContext(const ContextRef& context);
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;
  ~ScopedContext();

 private:
  bool pushed_ = false;
};

// The same, for set-up and tear-down, which must not disturb a graph capture that is under way.
class ScopedContextAside {
 public:
  explicit ScopedContextAside(const ContextRef& context);
  ~ScopedContextAside();

 private:
  ScopedContext entered_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

// Runs `release` in the context unless that is gone, and with it all that it held.
void release_in(const ContextRef& context, const std::function<void()>& release) noexcept;

// Owns a handle of the driver's.
template <class T, class Release>
std::shared_ptr<T> own(const ContextRef& context, T* handle, Release release) {
  return {handle, [context, release](T* held) { release_in(context, [&] { release(held); }); }};
}

inline void* to_pointer(CUdeviceptr address) { return std::bit_cast<void*>(address); }
inline CUdeviceptr to_address(const void* pointer) { return std::bit_cast<CUdeviceptr>(pointer); }

}  // namespace shapejit::detail::cuda
