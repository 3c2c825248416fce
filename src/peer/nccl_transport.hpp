// The NCCL transport: kernels send into outboxes of this rank's own, and NCCL carries those to the peers' inboxes.
#pragma once

#include "common/abi.cuh"
#include "peer/collective.hpp"
#include "peer/watchdog.hpp"

namespace shapejit::detail {

// The bytes of a slot that one rank has for another in this exchange.
using Crossing = std::function<std::int64_t(int from, int to)>;

using LoadKernel = std::function<std::shared_ptr<const Function>()>;

class NcclTransport {
 public:
  // Collective. `load` gives the kernel of group/relay.cu.
  NcclTransport(Context& context, const Collective& collective, std::uint32_t slot_bytes, Seconds timeout,
                const LoadKernel& load);

  // What a kernel takes for `rank`'s heap.
  [[nodiscard]] abi::HeapHeader* heap(int rank) const;
  [[nodiscard]] std::shared_ptr<abi::u64> status() const { return {board_, &board_->fault}; }
  [[nodiscard]] std::string cause() const { return watchdog_->cause(); }

  // Queues the headers and then, if there is one, the payload.
  void carry(abi::u32 signature, Stream stream, const Crossing& crossing = {});

  // Queues NCCL's own all-gather so many times. The watchdog takes them for one exchange.
  void gather_plainly(const void* mine, void* all, std::size_t bytes, int times, Stream stream) const;

  // All that has been queued for peers, headers included.
  [[nodiscard]] std::int64_t bytes_sent() const { return bytes_sent_; }

 private:
  [[nodiscard]] char* slot(int number) const;
  void mark(abi::u32 stages, abi::u32 signature, Stream stream) const;
  void transfer(Stream stream);

  int rank_, size_;
  std::uint32_t slot_bytes_;
  std::shared_ptr<const Function> kernel_;
  Memory buffers_;  // a heap's header, an inbox for each rank, and an outbox for each
  std::shared_ptr<abi::RelayBoard> board_;
  std::shared_ptr<Communicator> communicator_;
  std::unique_ptr<Watchdog> watchdog_;
  std::vector<Transfer> sends_, receives_;
  std::int64_t bytes_sent_ = 0;
};

}  // namespace shapejit::detail
