#include "device/cuda/driver.hpp"

#include <array>
#include <atomic>

#include "core/error.hpp"
#include "core/log.hpp"

namespace shapejit::detail::cuda {
namespace {

constexpr std::string_view kRemedy =
    "install an NVIDIA driver for CUDA 12.4 or later, or run on the CPU with SHAPEJIT_DEVICE=emulator";
constexpr int kMaxDevices = 256;

ContextRef primary_context(int device) {
  const Driver& api = driver();
  if (device < 0 || device >= api.devices) {
    reject("there is no cuda:{}; this process sees {} GPU(s), numbered from 0", device, api.devices);
  }
  // Retained for good, and again if the host has reset the device.
  static std::array<std::atomic<CUcontext>, kMaxDevices> retained;
  std::atomic<CUcontext>& slot = retained.at(static_cast<std::size_t>(device));
  CUcontext handle = slot.load();
  unsigned long long id = 0;
  if (handle == nullptr || api.cuCtxGetId(handle, &id) != CUDA_SUCCESS) {
    CUdevice gpu = 0;
    check(api.cuDeviceGet(&gpu, device), "find the GPU");
    check(api.cuDevicePrimaryCtxRetain(&handle, gpu), "create a context");
    check(api.cuCtxGetId(handle, &id), "identify the context");
    slot.store(handle);
  }
  return {.handle = handle, .id = id, .device = device};
}

}  // namespace

Driver::Driver() : library("the NVIDIA driver", {"libcuda.so.1"}, kRemedy) {
  CUresult result = cuInit(0);
  if (result == CUDA_SUCCESS) result = cuDeviceGetCount(&devices);
  if (result != CUDA_SUCCESS || devices == 0) {
    fail(ErrorKind::unavailable,
         "the NVIDIA driver found no usable GPU: {}; check nvidia-smi and CUDA_VISIBLE_DEVICES, or run on the CPU with "
         "SHAPEJIT_DEVICE=emulator",
         explain(result));
  }
  int number = 0;
  cuDriverGetVersion(&number);
  version = text("{}.{}", number / 1000, number % 1000 / 10);
}

std::string Driver::explain(CUresult result) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (cuGetErrorName(result, &name) != CUDA_SUCCESS || cuGetErrorString(result, &meaning) != CUDA_SUCCESS) {
    return text("error {}", static_cast<int>(result));
  }
  return text("{} ({})", meaning, name);
}

[[gnu::hot]] const Driver& driver() {
  static const Driver* const instance = new Driver;
  return *instance;
}

void fail_to(const char* action, CUresult result) {
  const char* hint =
      result == CUDA_ERROR_NOT_INITIALIZED ? "; CUDA does not survive a fork, so start processes by spawning" : "";
  fail(ErrorKind::device, "CUDA could not {}: {}{}", action, driver().explain(result), hint);
}

ContextRef context_on(int device) {
  const Driver& api = driver();
  CUcontext handle = nullptr;
  CUdevice current = -1;
  unsigned long long id = 0;
  check(api.cuCtxGetCurrent(&handle), "read the current context");
  const bool usable = handle != nullptr && api.cuCtxGetDevice(&current) == CUDA_SUCCESS && current == device &&
                      api.cuCtxGetId(handle, &id) == CUDA_SUCCESS;
  return usable ? ContextRef{.handle = handle, .id = id, .device = device} : primary_context(device);
}

[[gnu::hot]] std::uint64_t current_context_id() {
  // Asking for the id of no context is an error that compute-sanitizer counts, so a thread first makes sure that it has
  // one. It seldom loses it again.
  thread_local bool has_context = false;
  const Driver& api = driver();
  if (CUcontext handle = nullptr; !has_context && (api.cuCtxGetCurrent(&handle) != CUDA_SUCCESS || handle == nullptr))
    return kNoContext;
  unsigned long long id = 0;
  has_context = api.cuCtxGetId(nullptr, &id) == CUDA_SUCCESS;
  return has_context ? id : kNoContext;
}

[[gnu::hot]] bool may_capture(Stream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return stream != nullptr &&
         (driver().cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS || status != CU_STREAM_CAPTURE_STATUS_NONE);
}

int current_device() {
  // Asking for the device of no context is an error that compute-sanitizer counts.
  CUcontext context = nullptr;
  if (driver().cuCtxGetCurrent(&context) != CUDA_SUCCESS || context == nullptr) return 0;
  CUdevice device = 0;
  return driver().cuCtxGetDevice(&device) == CUDA_SUCCESS ? device : 0;
}

ScopedContext::ScopedContext(const ContextRef& context) {
  CUcontext current = nullptr;
  check(driver().cuCtxGetCurrent(&current), "read the current context");
  if (current == context.handle) return;
  check(driver().cuCtxPushCurrent(context.handle), "enter the context");
  pushed_ = true;
}

// NOLINTNEXTLINE(bugprone-exception-escape): the driver is open by now
ScopedContext::~ScopedContext() {
  CUcontext left = nullptr;
  if (pushed_) driver().cuCtxPopCurrent(&left);
}

ScopedContextAside::ScopedContextAside(const ContextRef& context) : entered_(context) {
  check(driver().cuThreadExchangeStreamCaptureMode(&mode_), "set the capture mode");
}

// NOLINTNEXTLINE(bugprone-exception-escape): the driver is open by now
ScopedContextAside::~ScopedContextAside() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }

void release_in(const ContextRef& context, const std::function<void()>& release) noexcept {
  try {
    unsigned long long id = 0;
    if (driver().cuCtxGetId(context.handle, &id) != CUDA_SUCCESS || id != context.id) return;
    const ScopedContextAside entered(context);
    release();
  } catch (const std::exception& error) {
    log_debug(error.what());
  }
}

}  // namespace shapejit::detail::cuda
