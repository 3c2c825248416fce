#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <random>
#include <thread>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/interrupt.hpp"
#include "core/log.hpp"
#include "device/emulator/context.hpp"

namespace shapejit::detail::emulated {
namespace {

// From one rank to another. It holds one stretch of a message at a time, and starts as zeros.
struct Wire {
  std::atomic<std::uint64_t> message_bytes;  // zero while it is empty
  std::array<std::byte, 16376> stretch;
};

using Joined = std::atomic<std::uint64_t>;

// Its memory holds the count of the ranks that have joined, and then a wire for each pair. Graphs share it.
class EmulatedCommunicator final : public Communicator, public std::enable_shared_from_this<EmulatedCommunicator> {
 public:
  EmulatedCommunicator(Memory memory, int rank, int size) : memory_(std::move(memory)), rank_(rank), size_(size) {}

  [[nodiscard]] Joined& joined() const { return *static_cast<Joined*>(memory_.get()); }

  bool transfer(std::span<const Transfer> sends, std::span<const Transfer> receives, Stream stream) override {
    submit(stream, [self = shared_from_this(), out = std::vector(sends.begin(), sends.end()),
                    in = std::vector(receives.begin(), receives.end())] { self->carry(out, in); });
    return !aborted_;
  }

  bool all_gather(const void* mine, void* all, std::size_t bytes, Stream stream) override {
    std::vector<Transfer> sends, receives;
    for (int peer = 0; peer < size_; ++peer) {
      sends.push_back({const_cast<void*>(mine), bytes, peer});
      receives.push_back({static_cast<char*>(all) + static_cast<std::size_t>(peer) * bytes, bytes, peer});
    }
    return transfer(sends, receives, stream);
  }

  std::optional<std::string> trouble() override {
    return mismatched_ ? std::optional("a send and its receive differ in size") : std::nullopt;
  }

  void finish() noexcept override {}
  void abort() noexcept override { aborted_ = true; }

 private:
  void carry(const std::vector<Transfer>& sends, const std::vector<Transfer>& receives) {
    std::vector<std::size_t> done(sends.size() + receives.size());
    for (unsigned idle = 0; !aborted_;) {
      constexpr unsigned kEagerPolls = 200;
      bool finished = true;
      ++idle;
      for (std::size_t i = 0; i < done.size(); ++i) {
        const bool sending = i < sends.size();
        const Transfer& transfer = sending ? sends[i] : receives[i - sends.size()];
        if (done[i] == transfer.bytes) continue;
        const std::size_t moved = sending ? put(transfer, done[i]) : take(transfer, done[i]);
        if (moved != 0) idle = 0;
        done[i] += moved;
        finished = finished && done[i] == transfer.bytes;
      }
      if (finished) return;
      Interruptible::poll();
      idle < kEagerPolls ? std::this_thread::yield() : std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }

  [[nodiscard]] Wire& wire(int from, int to) const { return reinterpret_cast<Wire*>(&joined() + 1)[from * size_ + to]; }

  [[nodiscard]] std::size_t put(const Transfer& send, std::size_t done) const {
    Wire& out = wire(rank_, send.peer);
    if (out.message_bytes != 0) return 0;
    const std::size_t bytes = std::min(send.bytes - done, out.stretch.size());
    std::memcpy(out.stretch.data(), static_cast<const char*>(send.data) + done, bytes);
    out.message_bytes = send.bytes;
    return bytes;
  }

  std::size_t take(const Transfer& receive, std::size_t done) {
    Wire& in = wire(receive.peer, rank_);
    const std::uint64_t sent = in.message_bytes;
    if (sent == 0) return 0;
    if (sent != receive.bytes) {
      if (!mismatched_.exchange(true))
        log_warning(text("rank {} sent {} bytes where {} were expected; please report this", receive.peer, sent,
                         receive.bytes));
      return 0;
    }
    const std::size_t bytes = std::min(receive.bytes - done, in.stretch.size());
    std::memcpy(static_cast<char*>(receive.data) + done, in.stretch.data(), bytes);
    in.message_bytes = 0;
    return bytes;
  }

  Memory memory_;
  int rank_, size_;
  std::atomic<bool> aborted_ = false, mismatched_ = false;
};

}  // namespace

Invitation invite() {
  std::random_device random;
  Invitation invitation{};
  text("/shapejit-{:x}-{:x}", random(), random())
      .copy(reinterpret_cast<char*>(invitation.data()), invitation.size() - 1);
  return invitation;
}

std::shared_ptr<Communicator> connect(const Invitation& invitation, int rank, int size, Seconds patience) {
  const auto* name = reinterpret_cast<const char*>(invitation.data());
  const std::size_t bytes = sizeof(Joined) + static_cast<std::size_t>(size * size) * sizeof(Wire);
  const Descriptor file(::shm_open(name, O_CREAT | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR));
  const std::unique_ptr<const char, int (*)(const char*)> unlinked(name, ::shm_unlink);
  if (!file || ::ftruncate(file.get(), static_cast<off_t>(bytes)) != 0)
    fail(ErrorKind::device, "the emulator could not create its NCCL's shared memory: {}", system_message(errno));
  auto made = std::make_shared<EmulatedCommunicator>(map_shared(file, bytes), rank, size);
  ++made->joined();
  for (const auto start = std::chrono::steady_clock::now(); std::cmp_less(made->joined().load(), size);) {
    if (std::chrono::steady_clock::now() - start > patience)
      fail(ErrorKind::peer, "the emulator's NCCL did not connect within {} s; it works within one machine",
           patience.count());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    Interruptible::poll();
  }
  return made;
}

}  // namespace shapejit::detail::emulated
