// One rank's share of a group: its transport, its status, and how to launch a kernel that waits for peers.
#pragma once

#include <atomic>

#include "common/abi.cuh"
#include "peer/bootstrap.hpp"
#include "peer/relay.hpp"

namespace shapejit::detail {

// The most that a rank can send in one exchange.
std::uint32_t slot_bytes_for(std::size_t heap_bytes, int ranks);

class Membership {
 public:
  // Collective. The timeout and the transport of `options` are set. Only NCCL needs `load_relay`.
  Membership(std::shared_ptr<Context> context, const Collective& collective, const GroupOptions& options,
             const LoadKernel& load_relay);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership();

  [[nodiscard]] int rank() const { return peers_.rank; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] const Links& links() const { return links_; }
  [[nodiscard]] const Relay* relay() const { return relay_.get(); }
  [[nodiscard]] Context& context() const { return *context_; }
  [[nodiscard]] const abi::Peers<abi::kMaxRanks>& peers() const { return peers_; }

  // For users' kernels. They throw over NCCL.
  [[nodiscard]] void* shared(int rank) const;
  [[nodiscard]] abi::TeamTable* table(int rank) const;
  [[nodiscard]] unsigned team_blocks() const { return std::min<unsigned>(max_blocks_, abi::kMaxTeamBlocks); }
  void launch_team(const Launch& launch, const std::function<void()>& queue);

  // Launches a kernel that holds an exchange, on no more blocks than can all be resident. `message` is among its
  // arguments, and `crossing` is as a Crossing.
  template <class Bytes>
  void exchange(const Function& function, Launch launch, void** arguments, abi::Message& message, Bytes crossing) {
    launch.grid.x = std::min(launch.grid.x, max_blocks_);
    if (relay_) return exchange_by_relay(function, launch, arguments, message, std::ref(crossing));
    in_step(launch.stream, [&] { function.launch(launch, arguments); });
  }

  // An exchange without a payload. `barrier` is the kernel of group/barrier.cu.
  void exchange_nothing(const Function& barrier, abi::u32 signature, Stream stream);

  // Fails this rank for good, when it could not even tell the others that it skipped a call. They will time out.
  void abandon() { record_absence(rank()); }

  // Throws if the group has failed.
  void check() {
    if (fault() != 0) throw_fault();
  }

  // The same, if a call on `stream` may be the cause and the fault has not been thrown before.
  void check_unreported(Stream stream);

 private:
  [[nodiscard]] std::uint64_t fault() const { return std::atomic_ref(*status_).load(std::memory_order_relaxed); }
  [[noreturn]] void throw_fault();
  void record_absence(int absent);
  void meet();
  void write_table();
  void exchange_by_relay(const Function& function, Launch launch, void** arguments, abi::Message& message,
                         const Crossing& crossing);

  // Notes where the group is in use. Returns whether this rank must meet others around a launch there.
  bool note_use(Stream stream);

  // Loading a module or freeing memory waits for the context's running kernels, and may hold up other threads' launches
  // meanwhile. So ranks that share a context launch together: none starts to spin while another has yet to load, and
  // none goes on to load before all have launched.
  template <class Queue>
  void in_step(Stream stream, const Queue& queue) {
    const bool together = note_use(stream);
    if (together) meet();
    queue();
    if (together) meet();
  }

  std::shared_ptr<Context> context_;
  int size_;
  Links links_;
  std::unique_ptr<Relay> relay_;
  std::shared_ptr<abi::u64> status_;
  abi::Peers<abi::kMaxRanks> peers_{};
  Seconds timeout_;
  std::size_t table_offset_ = 0;
  std::size_t shared_bytes_;
  unsigned max_blocks_ = 1;
  std::atomic<Stream> last_stream_ = nullptr;
  std::atomic<bool> captured_ = false;  // so it may be replayed on any stream
  std::atomic<bool> reported_ = false;
};

}  // namespace shapejit::detail
