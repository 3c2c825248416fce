#include <atomic>
#include <bit>

#include "core/error.hpp"
#include "device/cuda/context.hpp"

namespace shapejit::detail::cuda {
namespace {

class CudaFunction final : public Function {
 public:
  CudaFunction(const ContextRef& context, const Properties& properties, const Binary& binary)
      : Function(binary), context_(context), sm_(properties.arch.sm) {
    const ScopedContextAside entered(context);
    CUmodule module = nullptr;
    if (const CUresult result = api_.cuModuleLoadData(&module, binary.image.data()); result != CUDA_SUCCESS) {
      fail(ErrorKind::device,
           "{}, built by {}, did not load on a driver for CUDA {}: {}; if NVRTC's major version is the newer, update "
           "the driver, or install an NVRTC of its release (`pip install 'shapejit[cuda12]'`) and rebuild any bundle "
           "with that",
           name_, binary.compiler, api_.version, api_.explain(result));
    }
    module_ = own(context, module, api_.cuModuleUnload);
    check(api_.cuModuleGetFunction(&function_, module, binary.symbol.c_str()), "find the kernel in its module");

    // Opting in here leaves nothing for a launch to set.
    max_threads_ = attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    max_shared_ =
        static_cast<int>(properties.info.shared_bytes_per_block) - attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    check(api_.cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, max_shared_),
          "allow large shared memory");
    if (sm_ >= 90)
      check(api_.cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
            "allow large clusters");
  }

  void launch(const Launch& launch, void** arguments) const override {
    const ScopedContext entered(context_);
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    if (launch.stream != nullptr) api_.cuStreamIsCapturing(launch.stream, &capture);  // the launch reports any error
    if (capture == CU_STREAM_CAPTURE_STATUS_ACTIVE) lend_to_graph(launch.stream);
    launch_directly(launch, arguments);
  }

  [[gnu::hot]] void launch_directly(const Launch& launch, void** arguments) const override {
    std::array<CUlaunchAttribute, 3> attributes;
    unsigned count = 0;
    if (launch.dependent && sm_ >= 90) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      attributes[count++].value.programmaticStreamSerializationAllowed = 1;
    }
    if (launch.cluster.count() != 1) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
      attributes[count++].value.clusterDim = {launch.cluster.x, launch.cluster.y, launch.cluster.z};
    }
    if (launch.cooperative) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
      attributes[count++].value.cooperative = 1;
    }
    const CUlaunchConfig config{launch.grid.x,
                                launch.grid.y,
                                launch.grid.z,
                                launch.block.x,
                                launch.block.y,
                                launch.block.z,
                                static_cast<unsigned>(std::min<std::size_t>(launch.shared_bytes, INT32_MAX)),
                                launch.stream,
                                attributes.data(),
                                count};
    const CUresult result = api_.cuLaunchKernelEx(&config, function_, arguments, nullptr);
    if (result != CUDA_SUCCESS) explain_refusal(launch, result);
  }

  [[nodiscard]] int occupancy(int threads, std::size_t shared_bytes) const override {
    const ScopedContext entered(context_);
    int blocks = 0;
    check(api_.cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function_, threads, shared_bytes),
          "compute the occupancy");
    return blocks;
  }

  [[nodiscard]] void* native_handle() const override {
    handed_out_ = true;
    return function_;
  }

  [[nodiscard]] bool held_elsewhere() const override { return handed_out_ || loan_.use_count() > 1; }

  [[nodiscard]] Tensor variable(const ModuleVariable& which) const override {
    const ScopedContext entered(context_);
    CUdeviceptr address = 0;
    std::size_t bytes = 0;
    check(api_.cuModuleGetGlobal(&address, &bytes, module_.get(), which.symbol.c_str()), "find a kernel's variable");
    return {
        std::bit_cast<void*>(address), DType::u8, {static_cast<std::int64_t>(bytes)}, Device::cuda(context_.device)};
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream stream) const override {
    const ScopedContext entered(context_);
    check(api_.cuMemcpyAsync(to_address(to), to_address(from), bytes, stream), "copy a kernel's variable");
    check(api_.cuStreamSynchronize(stream), "finish the stream's work");
  }

 private:
  using Loan = std::shared_ptr<const char>;  // only its count of owners matters

  [[nodiscard]] int attribute(CUfunction_attribute which) const {
    int value = 0;
    check(api_.cuFuncGetAttribute(&value, which, function_), "read the kernel's attributes");
    return value;
  }

  // The graph that `stream` captures holds a copy of the loan until it, its clones and its executables are gone.
  [[gnu::cold, gnu::noinline]] void lend_to_graph(Stream stream) const {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t capture = 0;
    CUgraph graph = nullptr;
    check(api_.cuStreamGetCaptureInfo_v2(stream, &status, &capture, &graph, nullptr, nullptr), "query the capture");
    if (latest_capture_ == capture) return;
    auto* copy = new Loan(loan_);
    CUuserObject holder = nullptr;
    const auto give_back = [](void* held) { delete static_cast<Loan*>(held); };
    check(api_.cuUserObjectCreate(&holder, copy, give_back, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC), "follow a graph");
    check(api_.cuGraphRetainUserObject(graph, holder, 1, CU_GRAPH_USER_OBJECT_MOVE), "follow a graph");
    latest_capture_ = capture;
  }

  [[noreturn, gnu::cold, gnu::noinline]] void explain_refusal(const Launch& launch, CUresult result) const {
    check_launch(name_, launch, max_threads_, static_cast<std::size_t>(max_shared_));
    if (launch.cluster.count() != 1 && sm_ < 90) reject("{}: clusters need sm_90, but this GPU is sm_{}", name_, sm_);
    if (result == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE) {
      reject(
          "{}: the grid has {} blocks, but a cooperative launch takes at most {} of this size for each multiprocessor",
          name_, launch.grid.count(), occupancy(static_cast<int>(launch.block.count()), launch.shared_bytes));
    }
    fail_to(text("launch {} on cuda:{}", name_, context_.device).c_str(), result);
  }

  const Driver& api_ = driver();
  ContextRef context_;
  std::shared_ptr<CUmod_st> module_;
  CUfunction function_ = nullptr;
  int sm_;
  int max_threads_ = 0;
  int max_shared_ = 0;
  Loan loan_ = std::make_shared<const char>();
  mutable std::atomic<std::uint64_t> latest_capture_ = UINT64_MAX;
  mutable std::atomic<bool> handed_out_ = false;
};

}  // namespace

std::shared_ptr<const Function> load_function(const ContextRef& context, const Properties& properties,
                                              const Binary& binary) {
  return std::make_shared<CudaFunction>(context, properties, binary);
}

}  // namespace shapejit::detail::cuda
