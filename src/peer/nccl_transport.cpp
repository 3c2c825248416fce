#include "peer/nccl_transport.hpp"

#include "core/error.hpp"

namespace shapejit::detail {
namespace {

// NCCL takes seconds to start, which a timeout for calls need not allow for.
constexpr Seconds kLeastPatience{60};
constexpr abi::u32 kGreetingSignature = 3;

}  // namespace

NcclTransport::NcclTransport(Context& context, const Collective& collective, std::uint32_t slot_bytes, Seconds timeout,
                             const LoadKernel& load)
    : rank_(collective.rank()), size_(collective.size()), slot_bytes_(slot_bytes) {
  const Seconds patience = std::max(timeout, kLeastPatience);
  std::shared_ptr<CUstream_st> stream;
  collective.all_do([&] {
    kernel_ = load();
    stream = context.create_stream();
    board_ = std::static_pointer_cast<abi::RelayBoard>(context.allocate_status(sizeof(abi::RelayBoard)));
    buffers_ = context.allocate(sizeof(abi::HeapHeader) + 2 * static_cast<std::size_t>(size_) * slot_bytes);
    const auto zeros = std::make_unique<abi::HeapHeader>();
    context.copy(buffers_.get(), zeros.get(), sizeof(*zeros), stream.get());
  });
  const Invitation invitation = collective.round([&] { return context.invite(rank_); }).at(0);
  collective.all_do([&] {
    communicator_ = context.connect(invitation, rank_, size_, patience);
    watchdog_ = std::make_unique<Watchdog>(Watched{communicator_, board_, buffers_, rank_, size_, patience});
  });
  // One whole exchange, so that a way that does not work fails here and not in a call.
  collective.all_do([&] {
    carry(kGreetingSignature, stream.get());
    context.synchronize(stream.get());
    if (std::atomic_ref(board_->fault).load() != 0) fail(ErrorKind::peer, "{}", cause());
    watchdog_->set_timeout(timeout);
  });
}

char* NcclTransport::slot(int number) const {
  return static_cast<char*>(buffers_.get()) + sizeof(abi::HeapHeader) + std::int64_t{number} * slot_bytes_;
}

// A kernel stores into slot `rank_` of a peer's heap, so that heap is put where this slot is the peer's outbox.
abi::HeapHeader* NcclTransport::heap(int rank) const {
  return reinterpret_cast<abi::HeapHeader*>(slot(rank == rank_ ? 0 : size_ + rank - rank_)) - 1;
}

void NcclTransport::mark(abi::u32 stages, abi::u32 signature, Stream stream) const {
  abi::RelayBoard* board = board_.get();
  void* home = buffers_.get();
  int rank = rank_;
  std::array<void*, 5> arguments{static_cast<void*>(&board), static_cast<void*>(&home), &rank, &signature, &stages};
  kernel_->launch({.block = static_cast<unsigned>(size_), .stream = stream}, arguments.data());
}

void NcclTransport::transfer(Stream stream) {
  for (const Transfer& send : sends_) bytes_sent_ += static_cast<std::int64_t>(send.bytes);
  if (!communicator_->transfer(sends_, receives_, stream)) watchdog_->give_up();
}

void NcclTransport::gather_plainly(const void* mine, void* all, std::size_t bytes, int times, Stream stream) const {
  mark(abi::kRelayOpen, kGreetingSignature, stream);
  bool queued = true;
  for (int i = 0; i < times && queued; ++i) queued = communicator_->all_gather(mine, all, bytes, stream);
  if (!queued) watchdog_->give_up();
  mark(abi::kRelayClose, kGreetingSignature, stream);
}

void NcclTransport::carry(abi::u32 signature, Stream stream, const Crossing& crossing) {
  const auto list = [this](auto send, auto receive) {
    sends_.clear();
    receives_.clear();
    for (int peer = 0; peer < size_; ++peer) {
      if (peer == rank_) continue;
      if (const Transfer out = send(peer); out.bytes != 0) sends_.push_back(out);
      if (const Transfer in = receive(peer); in.bytes != 0) receives_.push_back(in);
    }
  };
  list([&](int peer) { return Transfer{&board_->headers[rank_], sizeof(abi::u64), peer}; },
       [&](int peer) { return Transfer{&board_->headers[peer], sizeof(abi::u64), peer}; });
  mark(abi::kRelayOpen, signature, stream);
  transfer(stream);

  const auto bytes = [&](int from, int to) { return crossing ? static_cast<std::size_t>(crossing(from, to)) : 0; };
  list([&](int peer) { return Transfer{slot(size_ + peer), bytes(rank_, peer), peer}; },
       [&](int peer) { return Transfer{slot(peer), bytes(peer, rank_), peer}; });
  if (sends_.empty() && receives_.empty()) return mark(abi::kRelayCompare | abi::kRelayClose, signature, stream);
  mark(abi::kRelayCompare, signature, stream);
  transfer(stream);
  mark(abi::kRelayClose, signature, stream);
}

}  // namespace shapejit::detail
