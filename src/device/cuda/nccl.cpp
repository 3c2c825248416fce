// NCCL, opened on first use.
#include <pthread.h>

#include <atomic>
#include <future>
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

// NCCL allows an abort only while no thread is inside one of its calls, so the communicator is asked not to block.
// NCCL_COMM_BLOCKING=1 overrides that. Connections are therefore made by a thread that the caller can leave behind.
class NcclCommunicator final : public Communicator, public std::enable_shared_from_this<NcclCommunicator> {
 public:
  explicit NcclCommunicator(const ContextRef& context) : context_(context) {}
  ~NcclCommunicator() override { end(api_.abort); }

  void join(const Invitation& invitation, int rank, int size, Seconds patience) {
    std::packaged_task<void(NcclCommunicator&)> task([=](NcclCommunicator& self) {
      try {
        self.link(invitation, rank, size);
      } catch (...) {
        self.abort();
        throw;
      }
    });
    std::future<void> linked = task.get_future();
    std::thread linker([self = shared_from_this(), work = std::move(task), gone = gone_.get_future()]() mutable {
      work(*std::exchange(self, nullptr));
      gone.wait();  // up to release 2.26, a communicator points into the storage of the thread that made it
    });
    const pthread_t linker_id = linker.native_handle();
    linker.detach();
    const auto is_done = [&] { return linked.wait_for(Seconds::zero()) == std::future_status::ready; };
    try {
      for (const auto start = Clock::now(); !is_done();) {
        if (Clock::now() - start > patience)
          fail(ErrorKind::peer, "NCCL did not connect within {} s; NCCL_DEBUG=INFO shows where it waits",
               patience.count());
        std::this_thread::sleep_for(kLinkPoll);
        Interruptible::poll();
      }
    } catch (...) {
      abandoned_ = true;
      for (const auto start = Clock::now(); !is_done() && !is_stuck_since(start);)
        std::this_thread::sleep_for(kLinkPoll);
      const sched_param lowest{};
      ::pthread_setschedparam(linker_id, SCHED_IDLE, &lowest);  // NCCL spins while it waits
      throw;
    }
    linked.get();
  }

  bool transfer(std::span<const Transfer> sends, std::span<const Transfer> receives, Stream stream) override {
    return queue(stream, [&](ncclComm* handle) { return round(handle, sends, receives, stream); });
  }

  bool all_gather(const void* mine, void* all, std::size_t bytes, Stream stream) override {
    return queue(stream,
                 [&](ncclComm* handle) { return api_.all_gather(mine, all, bytes, Nccl::kBytes, handle, stream); });
  }

  std::optional<std::string> trouble() override {
    const std::lock_guard lock(mutex_);
    if (trouble_ || handle_ == nullptr || inside_since_) return trouble_;
    const Nccl::Result state = state_of(handle_);
    if (state != Nccl::kSuccess && state != Nccl::kInProgress) trouble_ = words_for(state);
    return trouble_;
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): NCCL is open by now
  void finish() noexcept override { end(trouble() ? api_.abort : api_.destroy); }
  void abort() noexcept override { end(api_.abort); }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr std::chrono::milliseconds kLinkPoll{1};
  static constexpr std::chrono::milliseconds kLongestCall{500};

  [[nodiscard]] bool is_stuck_since(Clock::time_point start) const {
    return blocks_ && Clock::now() - start > kLongestCall;
  }

  // The group's end returns any error of the calls in it.
  Nccl::Result round(ncclComm* handle, std::span<const Transfer> sends, std::span<const Transfer> receives,
                     Stream stream) const {
    api_.group_start();
    for (const Transfer& each : sends) api_.send(each.data, each.bytes, Nccl::kBytes, each.peer, handle, stream);
    for (const Transfer& each : receives) api_.receive(each.data, each.bytes, Nccl::kBytes, each.peer, handle, stream);
    return api_.group_end();
  }

  // NCCL connects two ranks at their first transfer. After this one, no transfer waits on the host for a peer.
  void link(const Invitation& invitation, int rank, int size) {
    const ScopedContextAside entered(context_);
    const auto pause = [this] {
      if (abandoned_) fail(ErrorKind::peer, "nobody waits for NCCL to connect");
      std::this_thread::sleep_for(kLinkPoll);
    };
    const auto settle = [&](Nccl::Result result) {
      for (; result == Nccl::kInProgress || abandoned_; result = state_of(handle_)) pause();
      require(result, "connect the ranks");
    };
    greetings_ = allocate(context_, static_cast<std::size_t>(size));
    CUstream stream = nullptr;
    check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
    greeting_stream_ = own(context_, stream, driver().cuStreamDestroy);

    Nccl::Config config;
    const Nccl::Result begun = api_.init(&handle_, size, invitation, rank, &config);
    blocks_ = begun != Nccl::kInProgress;
    settle(begun);

    std::vector<Transfer> sends, receives;
    for (int peer = 0; peer < size; ++peer) {
      if (peer == rank) continue;
      sends.push_back({static_cast<char*>(greetings_.get()) + rank, 1, peer});
      receives.push_back({static_cast<char*>(greetings_.get()) + peer, 1, peer});
    }
    settle(round(handle_, sends, receives, stream));
    for (; driver().cuStreamQuery(stream) == CUDA_ERROR_NOT_READY; pause()) settle(state_of(handle_));
  }

  template <class Call>
  bool queue(Stream stream, const Call& call) {
    const ScopedContext entered(context_);
    std::unique_lock lock(mutex_);
    ncclComm* const handle = handle_;
    if (handle == nullptr) return false;
    // NCCL launches from a thread of its own.
    if (stream == CU_STREAM_PER_THREAD) {
      trouble_ = "NCCL cannot use the per-thread default stream; pass a stream that you have made";
      return false;
    }
    inside_since_ = Clock::now();
    lock.unlock();
    Nccl::Result result = call(handle);
    lock.lock();
    inside_since_.reset();
    for (unsigned polls = 0; result == Nccl::kInProgress && handle_ != nullptr; ++polls) {
      constexpr unsigned kEagerPolls = 2000;
      lock.unlock();
      polls < kEagerPolls ? std::this_thread::yield() : std::this_thread::sleep_for(std::chrono::microseconds(50));
      Interruptible::poll();
      lock.lock();
      if (handle_ != nullptr) result = state_of(handle_);
    }
    if (handle_ == nullptr) return false;
    if (result != Nccl::kSuccess) trouble_ = words_for(result);
    return result == Nccl::kSuccess;
  }

  // A blocking call that does not return is waiting for room in a queue that NCCL's own kernels hold up. Only an abort
  // ends those. That frees nothing before all of them have ended, while the call goes on once the first has.
  [[nodiscard]] bool must_wait_for_caller() const { return inside_since_ && !is_stuck_since(*inside_since_); }

  // The context is not entered: that might wait for the very kernels that this must stop. NCCL frees memory and waits
  // for streams of its own, which must not disturb another thread's capture.
  void end(Nccl::Result (*how)(ncclComm*)) noexcept {
    std::unique_lock lock(mutex_);
    ncclComm* const handle = std::exchange(handle_, nullptr);
    if (handle == nullptr) return;
    for (; must_wait_for_caller(); lock.lock()) {
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    lock.unlock();
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    exchange_capture_mode_(&mode);
    how(handle);
    exchange_capture_mode_(&mode);
  }

  const Nccl& api_ = nccl();
  CUresult (*exchange_capture_mode_)(CUstreamCaptureMode*) = driver().cuThreadExchangeStreamCaptureMode;
  ContextRef context_;
  std::promise<void> gone_;  // broken when this is destroyed
  Memory greetings_;
  std::shared_ptr<CUstream_st> greeting_stream_;
  std::atomic<bool> blocks_ = true, abandoned_ = false;

  std::mutex mutex_;  // for the rest, once the ranks are linked; it is not held during a call that may block
  ncclComm* handle_ = nullptr;
  std::optional<Clock::time_point> inside_since_;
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
