#include "shapejit/system.hpp"

#include "core/error.hpp"
#include "device/cuda/context.hpp"
#include "device/cuda/fft.hpp"
#include "engine/engine_state.hpp"
#include "jit/compilers.hpp"
#include "peer/group_rank.hpp"

namespace shapejit {
namespace detail {
namespace {

std::string describe_gpus() {
  std::vector<std::string> gpus;
  for (int device = 0; device < cuda::driver().devices; ++device) {
    const DeviceInfo info = cuda::properties_of(device).info;
    gpus.push_back(text("{} is {} ({}, {} multiprocessors, {} GiB)", to_string(info.device), info.name, info.arch,
                        info.multiprocessors, info.memory_bytes >> 30));
  }
  return text("{}; the driver is for CUDA {}", join(gpus, "; "), cuda::driver().version);
}

std::string describe_cache(const Engine& engine) {
  if (const auto trouble = engine.state().resources().store.disk().trouble()) {
    fail(ErrorKind::unavailable, "{}; set SHAPEJIT_CACHE_DIR to a private, writable folder", *trouble);
  }
  return engine.options().cache_dir.value_or("");
}

Finding examine(const char* name, const std::function<std::string()>& describe) {
  try {
    return {.name = name, .usable = true, .detail = describe()};
  } catch (const Error& error) {
    return {.name = name, .usable = false, .detail = error.what()};
  }
}

}  // namespace
}  // namespace detail

const char* version() { return SHAPEJIT_VERSION; }

std::vector<Finding> examine_system(const Engine& engine) {
  using namespace detail;
  return {examine("gpu", describe_gpus),
          examine("nvrtc", describe_nvrtc),
          examine("cublaslt", cuda::describe_blas),
          examine("cufft", cuda::describe_fft),
          examine("nccl", cuda::describe_nccl),
          examine("emulator", describe_host_compiler),
          examine("cache", [&] { return describe_cache(engine); })};
}

void all_gather_by_nccl(Group& group, const Buffer& mine, const Buffer& all, int times, Stream stream) {
  const detail::NcclTransport* const nccl = group.state().nccl();
  if (nccl == nullptr) detail::reject("all_gather_by_nccl: the group's transport is ipc, but must be nccl");
  if (all.bytes() != mine.bytes() * static_cast<std::size_t>(group.size())) {
    detail::reject("all_gather_by_nccl: all has {} bytes, but must have {} for each of {} ranks", all.bytes(),
                   mine.bytes(), group.size());
  }
  group.check();
  nccl->gather_plainly(mine.data(), all.data(), mine.bytes(), times, stream);
}

}  // namespace shapejit
