// NCCL, opened on first use.
#include <mutex>
#include <thread>

#include "core/error.hpp"
#include "core/interrupt.hpp"
#include "device/cuda/context.hpp"
#include "device/cuda/nccl_api.hpp"

namespace shapejit::detail::cuda {
namespace {

constexpr int kOldestNccl = 21800;

std::string words_for(Nccl::Result result) {
  const std::string detail = nccl().last_error(nullptr);
  return text("NCCL: {}{}{}", nccl().error_string(result), detail.empty() ? "" : "; ", detail);
}

void require(Nccl::Result result, const char* action) {
  if (result != Nccl::kSuccess) fail(ErrorKind::device, "could not {} ({})", action, words_for(result));
}

Nccl::Result state_of(ncclComm* communicator) {
  Nccl::Result state = Nccl::kSuccess;
  const Nccl::Result asked = nccl().state(communicator, &state);
  return asked == Nccl::kSuccess ? state : asked;
}

// It does not block, because NCCL allows an abort only while no thread is inside one of its calls.
class NcclCommunicator final : public Communicator {
 public:
  explicit NcclCommunicator(const ContextRef& context) : context_(context) {}
  ~NcclCommunicator() override { end(api_.abort); }

  void join(const Invitation& invitation, int rank, int size, Seconds patience) {
    const ScopedContextAside entered(context_);
    Nccl::Config config;
    const auto start = std::chrono::steady_clock::now();
    Nccl::Result result = api_.init(&handle_, size, invitation, rank, &config);
    for (; result == Nccl::kInProgress; result = state_of(handle_)) {
      if (std::chrono::steady_clock::now() - start > patience)
        fail(ErrorKind::peer, "NCCL did not connect within {} s; NCCL_DEBUG=INFO shows where it waits",
             patience.count());
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      Interruptible::poll();
    }
    require(result, "connect the ranks");
  }

  bool transfer(std::span<const Transfer> sends, std::span<const Transfer> receives, Stream stream) override {
    const ScopedContext entered(context_);
    std::unique_lock lock(mutex_);
    if (handle_ == nullptr) return false;
    // NCCL launches from a thread of its own.
    if (stream == CU_STREAM_PER_THREAD) {
      trouble_ = "NCCL cannot use the per-thread default stream; pass a stream that you have made";
      return false;
    }
    // The group's end returns any error of the calls in it.
    api_.group_start();
    for (const Transfer& each : sends) api_.send(each.data, each.bytes, Nccl::kBytes, each.peer, handle_, stream);
    for (const Transfer& each : receives) api_.receive(each.data, each.bytes, Nccl::kBytes, each.peer, handle_, stream);
    Nccl::Result result = api_.group_end();
    for (unsigned polls = 0; result == Nccl::kInProgress; ++polls) {
      constexpr unsigned kEagerPolls = 2000;
      lock.unlock();
      polls < kEagerPolls ? std::this_thread::yield() : std::this_thread::sleep_for(std::chrono::microseconds(50));
      Interruptible::poll();
      lock.lock();
      if (handle_ == nullptr) return false;
      result = state_of(handle_);
    }
    if (result != Nccl::kSuccess) trouble_ = words_for(result);
    return result == Nccl::kSuccess;
  }

  std::optional<std::string> trouble() override {
    const std::lock_guard lock(mutex_);
    if (trouble_ || handle_ == nullptr) return trouble_;
    const Nccl::Result state = state_of(handle_);
    if (state != Nccl::kSuccess && state != Nccl::kInProgress) trouble_ = words_for(state);
    return trouble_;
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): NCCL is open by now
  void finish() noexcept override { end(trouble() ? api_.abort : api_.destroy); }
  void abort() noexcept override { end(api_.abort); }

 private:
  // The context is not entered: that might wait for the very kernels that this must stop. NCCL frees memory and waits
  // for streams of its own, which must not disturb another thread's capture.
  void end(Nccl::Result (*how)(ncclComm*)) noexcept {
    std::unique_lock lock(mutex_);
    ncclComm* const handle = std::exchange(handle_, nullptr);
    lock.unlock();
    if (handle == nullptr) return;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    exchange_capture_mode_(&mode);
    how(handle);
    exchange_capture_mode_(&mode);
  }

  const Nccl& api_ = nccl();
  CUresult (*exchange_capture_mode_)(CUstreamCaptureMode*) = driver().cuThreadExchangeStreamCaptureMode;
  ContextRef context_;
  std::mutex mutex_;
  ncclComm* handle_ = nullptr;
  std::optional<std::string> trouble_;
};

}  // namespace

const Nccl& nccl() {
  static const Nccl* const instance = new Nccl;
  return *instance;
}

std::string describe_nccl() {
  int number = 0;
  require(nccl().get_version(&number), "read NCCL's version");
  std::string found =
      text("{}.{}.{} at {}", number / 10000, number / 100 % 100, number % 100, nccl().library.path().string());
  if (number < kOldestNccl) fail(ErrorKind::unavailable, "NCCL is {}; install 2.18 or later", found);
  return found;
}

Invitation invite(const ContextRef& context, int rank) {
  describe_nccl();
  const ScopedContextAside entered(context);
  CUcontext primary = nullptr;
  check(driver().cuDevicePrimaryCtxRetain(&primary, context.device), "find the GPU's primary context");
  if (primary != context.handle)
    fail(ErrorKind::unavailable, "NCCL works only in a GPU's primary context; make the group with that one current");
  Invitation invitation{};
  if (rank == 0) require(nccl().unique_id(&invitation), "start NCCL's rendezvous");
  return invitation;
}

std::shared_ptr<Communicator> connect(const ContextRef& context, const Invitation& invitation, int rank, int size,
                                      Seconds patience) {
  auto communicator = std::make_shared<NcclCommunicator>(context);
  communicator->join(invitation, rank, size, patience);
  return communicator;
}

Borrowed::Borrowed(ncclComm* of) : communicator(of) {
  require(nccl().rank(of, &rank), "read the communicator's rank");
  require(nccl().size(of, &size), "read the communicator's size");
  require(nccl().device(of, &device), "read the communicator's GPU");
}

AllGather Borrowed::all_gather(const std::shared_ptr<Context>& context) const {
  return [*this, context, stream = context->create_stream()](std::span<const std::byte> mine,
                                                             std::span<std::byte> all) {
    const Memory memory = context->allocate(all.size());
    void* own = static_cast<char*>(memory.get()) + static_cast<std::size_t>(rank) * mine.size();
    context->copy(own, mine.data(), mine.size(), stream.get());
    Nccl::Result result = nccl().all_gather(own, memory.get(), mine.size(), Nccl::kBytes, communicator, stream.get());
    for (; result == Nccl::kInProgress; result = state_of(communicator)) std::this_thread::yield();
    require(result, "all-gather over the host's communicator");
    context->copy(all.data(), memory.get(), all.size(), stream.get());
  };
}

}  // namespace shapejit::detail::cuda
