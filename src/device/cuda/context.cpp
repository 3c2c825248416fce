#include "device/cuda/context.hpp"

#include <atomic>
#include <bit>
#include <cstring>
#include <mutex>
#include <thread>

#include "core/error.hpp"
#include "core/interrupt.hpp"
#include "device/cuda/fft.hpp"

namespace shapejit::detail::cuda {
namespace {

// A value made on first use. A failure is not kept, so the next use tries again.
template <class T>
class Lazy {
 public:
  template <class Make>
  const T& get(Make make) {
    if (!ready_.load(std::memory_order_acquire)) {
      const std::lock_guard lock(mutex_);
      if (!value_) value_ = std::make_unique<T>(make());
      ready_.store(true, std::memory_order_release);
    }
    return *value_;
  }

 private:
  std::atomic<bool> ready_ = false;
  std::mutex mutex_;
  std::unique_ptr<T> value_;
};

class CudaContext final : public Context {
 public:
  CudaContext(const ContextRef& context, Properties properties) : Context(std::move(properties)), context_(context) {}

  std::shared_ptr<const Function> load(const Binary& binary) override {
    return load_function(context_, properties(), binary);
  }

  void matmul(const Matmul& product, Stream stream) override {
    cuda::matmul(context_, blas_.get([this] { return start_blas(context_); }), product, stream);
  }

  void plan_transforms(const Transforms& most) override { fft_.plan(most); }

  void transform(const Transforms& transforms, Stream stream) override { fft_.run(transforms, *this, stream); }

  TensorMap tensor_map(const Tensor& tensor, const Dims& box, Swizzle swizzle) override {
    return encode_tensor_map(context_, tensor, box, swizzle);
  }

  Memory allocate(std::size_t bytes) override { return cuda::allocate(context_, bytes); }

  Memory allocate_workspace(std::size_t bytes, Stream stream) override {
    const auto& pool = pool_.get([this] { return make_pool(); });
    const ScopedContextAside entered(context_);
    CUdeviceptr address = 0;
    check(api_.cuMemAllocFromPoolAsync(&address, bytes, pool.get(), stream), "allocate workspace");
    return own(context_, to_pointer(address),
               [stream](void* start) { driver().cuMemFreeAsync(to_address(start), stream); });
  }

  void reserve_workspace() override {
    constexpr std::size_t kBytes = std::size_t{64} << 20;
    const ScopedContextAside entered(context_);
    const auto stream = create_stream();
    allocate_workspace(kBytes, stream.get());
    synchronize(stream.get());
  }

  Memory allocate_status(std::size_t bytes) override {
    const ScopedContextAside entered(context_);
    void* start = nullptr;
    check(api_.cuMemHostAlloc(&start, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP),
          "pin memory for a status");
    return own(context_, std::memset(start, 0, bytes), api_.cuMemFreeHost);
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    const ScopedContext entered(context_);
    if (bytes > 0) check(api_.cuMemcpyAsync(to_address(to), to_address(from), bytes, stream), "copy");
    synchronize(stream);
  }

  bool may_reach(const Uuid& gpu) override {
    int reaches = 1;
    for (int device = 0; device < api_.devices && gpu != properties().uuid; ++device) {
      if (properties_of(device).uuid == gpu)
        check(api_.cuDeviceCanAccessPeer(&reaches, context_.device, device), "ask whether two GPUs are peers");
    }
    return reaches != 0;
  }

  ExportedHeap export_heap(std::size_t bytes, Sharing sharing) override {
    const ScopedContextAside entered(context_);
    ExportedHeap heap = cuda::export_heap(context_, bytes, sharing);
    const auto stream = create_stream();
    check(api_.cuMemsetD8Async(to_address(heap.memory.get()), 0, bytes, stream.get()), "clear a heap");
    synchronize(stream.get());
    return heap;
  }

  Memory import_heap(std::size_t bytes, Sharing sharing, const HeapHandle& handle) override {
    return cuda::import_heap(context_, bytes, sharing, handle);
  }

  Invitation invite(int rank) override { return cuda::invite(context_, rank); }

  std::shared_ptr<Communicator> connect(const Invitation& invitation, int rank, int size, Seconds patience) override {
    return cuda::connect(context_, invitation, rank, size, patience);
  }

  std::shared_ptr<CUstream_st> create_stream() override {
    const ScopedContext entered(context_);
    CUstream stream = nullptr;
    check(api_.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
    return own(context_, stream, api_.cuStreamDestroy);
  }

  void synchronize(Stream stream) override {
    const ScopedContext entered(context_);
    while (Interruptible::active() && api_.cuStreamQuery(stream) == CUDA_ERROR_NOT_READY) {
      std::this_thread::yield();
      Interruptible::poll();
    }
    check(api_.cuStreamSynchronize(stream), "finish the stream's work");
  }

  // cuCtxSynchronize would invalidate every capture in the context, and nothing tells whether there is one. Freeing
  // memory waits for the same work, and may be done beside a capture.
  void synchronize_all() noexcept override {
    release_in(context_, [this] {
      try {
        cuda::allocate(context_, 1);
      } catch (const Error&) {
        allocate_status(1);
      }
    });
  }

  bool capturing(Stream stream) override {
    const ScopedContext entered(context_);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    check(api_.cuStreamIsCapturing(stream, &status), "query the stream");
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  Graph capture(Stream stream, const std::function<void()>& queue) override {
    const ScopedContext entered(context_);
    check(api_.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), "begin a capture");
    std::exception_ptr failure;
    try {
      queue();
    } catch (...) {
      failure = std::current_exception();
    }
    CUgraph graph = nullptr;
    const CUresult ended = api_.cuStreamEndCapture(stream, &graph);
    const auto owned_graph = own(context_, graph, api_.cuGraphDestroy);
    if (failure) std::rethrow_exception(failure);
    check(ended, "end a capture");
    CUgraphExec executable = nullptr;
    check(api_.cuGraphInstantiateWithFlags(&executable, graph, 0), "instantiate a graph");
    return [context = context_, owned = own(context_, executable, api_.cuGraphExecDestroy)](Stream target) {
      const ScopedContext inside(context);
      check(driver().cuGraphLaunch(owned.get(), target), "replay a graph");
    };
  }

  Seconds time(Stream stream, const std::function<void()>& queue) override {
    const ScopedContext entered(context_);
    const auto start = create_event();
    const auto end = create_event();
    check(api_.cuEventRecord(start.get(), stream), "record an event");
    queue();
    check(api_.cuEventRecord(end.get(), stream), "record an event");
    check(api_.cuEventSynchronize(end.get()), "finish the stream's work");
    float milliseconds = 0;
    check(api_.cuEventElapsedTime(&milliseconds, start.get(), end.get()), "read the time");
    return std::chrono::duration<double, std::milli>(milliseconds);
  }

  void hold(Stream stream, Seconds pause) override {
    const ScopedContext entered(context_);
    const auto sleep = [](void* time) { std::this_thread::sleep_for(std::bit_cast<Seconds>(time)); };
    check(api_.cuLaunchHostFunc(stream, sleep, std::bit_cast<void*>(pause)), "hold a stream");
  }

 private:
  std::shared_ptr<CUevent_st> create_event() {
    CUevent event = nullptr;
    check(api_.cuEventCreate(&event, CU_EVENT_DEFAULT), "create an event");
    return own(context_, event, api_.cuEventDestroy);
  }

  // It keeps what it has had, so that a warm call never goes to the system, and never makes one stream wait for
  // another.
  std::shared_ptr<CUmemPoolHandle_st> make_pool() {
    const ScopedContextAside entered(context_);
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = context_.device;
    CUmemoryPool pool = nullptr;
    check(api_.cuMemPoolCreate(&pool, &properties), "create a workspace pool");
    auto owned = own(context_, pool, api_.cuMemPoolDestroy);
    cuuint64_t keep = UINT64_MAX;
    int allowed = 0;
    check(api_.cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep), "configure the pool");
    check(api_.cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, &allowed),
          "configure the pool");
    return owned;
  }

  const Driver& api_ = driver();
  ContextRef context_;
  Lazy<Blas> blas_;
  Fft fft_{context_};
  Lazy<std::shared_ptr<CUmemPoolHandle_st>> pool_;
};

}  // namespace

Properties properties_of(int device) {
  const Driver& api = driver();
  CUdevice gpu = 0;
  check(api.cuDeviceGet(&gpu, device), "find the GPU");
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(api.cuDeviceGetAttribute(&value, which, gpu), "read the GPU's attributes");
    return value;
  };
  std::array<char, 256> name{};
  CUuuid uuid{};
  std::size_t memory = 0;
  check(api.cuDeviceGetName(name.data(), name.size(), gpu), "read the GPU's name");
  check(api.cuDeviceGetUuid_v2(&uuid, gpu), "read the GPU's UUID");
  check(api.cuDeviceTotalMem(&memory, gpu), "read the GPU's memory size");
  const Arch arch{.sm = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                        attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)};
  std::string digits;
  for (const char byte : uuid.bytes) digits += text("{:02x}", static_cast<unsigned char>(byte));
  return {.info = {.device = Device::cuda(device),
                   .name = name.data(),
                   .arch = arch.name(),
                   .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                   .shared_bytes_per_block =
                       static_cast<std::size_t>(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)),
                   .memory_bytes = memory,
                   .uuid = digits},
          .arch = arch,
          .uuid = std::bit_cast<Uuid>(uuid)};
}

std::shared_ptr<Context> make_context(const ContextRef& context) {
  Properties properties = properties_of(context.device);
  properties.context_id = context.id;
  return std::make_shared<CudaContext>(context, std::move(properties));
}

}  // namespace shapejit::detail::cuda
