// One rank's share of a group: its transport, its status, and how to launch a kernel that waits for peers.
#pragma once

#include <atomic>

#include "core/interrupt.hpp"
#include "core/serial.hpp"
#include "peer/bootstrap.hpp"
#include "peer/flow.hpp"
#include "peer/nccl_transport.hpp"

namespace shapejit::detail {

// The most that a rank can send in one exchange.
std::uint32_t slot_bytes_for(std::size_t heap_bytes, int ranks);

// Those of kernel_templates/group/. Without `refusal`, a user's kernel whose peer has refused waits out its timeout.
struct GroupKernels {
  std::shared_ptr<const Function> barrier{}, refusal{};
  LoadKernel load_relay{};  // called only for NCCL, and only while the group is made
};

class GroupRank {
 public:
  // Collective. The timeout and the transport of `options` are set. `interrupted` is the engine's.
  GroupRank(std::shared_ptr<Context> context, const Collective& collective, const GroupOptions& options,
            const GroupKernels& kernels, std::function<bool()> interrupted);
  ~GroupRank();

  [[nodiscard]] int rank() const { return peers_.rank; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] std::uint64_t serial() const { return serial_; }
  [[nodiscard]] std::size_t shared_bytes() const { return shared_bytes_; }
  [[nodiscard]] const Links& links() const { return links_; }
  [[nodiscard]] const NcclTransport* nccl() const { return nccl_.get(); }
  [[nodiscard]] Context& context() const { return *context_; }
  [[nodiscard]] const abi::Peers<abi::kMaxRanks>& peers() const { return peers_; }

  // For users' kernels. They throw over NCCL.
  [[nodiscard]] void* shared(int rank) const;
  [[nodiscard]] abi::TeamTable* table(int rank) const;
  [[nodiscard]] unsigned team_blocks() const { return std::min<unsigned>(max_blocks_, abi::kMaxTeamBlocks); }

  // If the grid is too large or `queue` throws, this rank refuses the launch.
  void launch_team(const Launch& launch, const std::function<void()>& queue);

  // Launches a kernel that holds an exchange, as often as the payload takes. `flow` is among its arguments, and
  // `crossing` tells of the piece that it names.
  void exchange(const Function& function, Launch launch, void** arguments, abi::Flow& flow, const Payload& payload,
                const Crossing& crossing);

  void barrier(Stream stream);

  // Stands in for a call that this rank cannot make. If not even that can be queued, the group fails.
  void refuse(Stream stream) noexcept;

  // Fails the group on every rank that can be reached, which ends this rank's waits.
  void interrupt() noexcept;

  // Whether a call of this group may be among the work of `stream`.
  [[nodiscard]] bool may_run_on(Stream stream) const { return captured_ || last_stream_ == stream; }

  [[nodiscard]] bool failed() const { return fault() != 0; }

  // Throws if the group has failed.
  void check() {
    if (fault() != 0) throw_fault();
  }

  // The same, unless the fault has been thrown before.
  void check_unreported() {
    if (!reported_) check();
  }

 private:
  [[nodiscard]] std::uint64_t fault() const { return std::atomic_ref(*status_).load(std::memory_order_relaxed); }
  [[noreturn]] void throw_fault();
  void record(abi::u64 kind, int culprit);
  void exchange_nothing(const Function& kernel, Launch launch, abi::u32 signature);
  void queue_refusal(Stream stream);
  void meet();
  void write_table();
  void exchange_by_nccl(const Function& function, Launch launch, void** arguments, abi::Flow& flow,
                        const Crossing& crossing);

  // Notes where the group is in use. Returns whether this rank must meet others around a launch there.
  bool note_use(Stream stream);

  // Loading a module or freeing memory waits for the context's running kernels, and may hold up other threads' launches
  // meanwhile. So ranks that share a context launch together: none starts to spin while another has yet to load, and
  // none goes on to load before all have launched.
  template <class Queue>
  void in_step(Stream stream, const Queue& queue) {
    const Interruptible waits(interrupted_, [this] { interrupt(); });
    const bool together = note_use(stream);
    if (together) meet();
    queue();
    if (together) meet();
  }

  std::shared_ptr<Context> context_;
  int size_;
  std::uint64_t serial_ = next_serial();
  std::shared_ptr<const Function> barrier_, refusal_;
  std::function<bool()> interrupted_;
  Links links_;
  std::unique_ptr<NcclTransport> nccl_;
  std::shared_ptr<abi::u64> status_;
  abi::Peers<abi::kMaxRanks> peers_{};
  Seconds timeout_;
  std::size_t table_offset_ = 0;
  std::size_t shared_bytes_;
  unsigned max_blocks_ = 1, exchange_blocks_ = 1;
  abi::u32 team_launches_ = 0;  // since the last barrier or refusal
  std::atomic<Stream> last_stream_ = nullptr;
  std::atomic<bool> captured_ = false;  // so it may be replayed on any stream
  std::atomic<bool> reported_ = false;
};

}  // namespace shapejit::detail
