// Ranks that map each other's memory or talk through NCCL, for collective operators and for your own kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shapejit/engine.hpp"
#include "shapejit/export.hpp"

struct ncclComm;

namespace shapejit {

namespace detail {
class GroupRank;
}

// The host's collective: fills `all` with every rank's `mine`, in rank order. It is used only while a group is made.
using AllGather = std::function<void(std::span<const std::byte> mine, std::span<std::byte> all)>;

enum class Sharing : std::uint8_t { automatic, vmm, legacy_ipc };

// What a kernel of your own takes by value, as the class of this name in "shapejit/peers.cuh".
struct Peers {
  void* table;
};

// All ranks must pass the same sizes and sharing. Shared bytes, or a sharing that is named, need the ipc transport.
struct GroupOptions {
  std::optional<Device> device{};                  // by default the current one
  std::size_t heap_bytes = std::size_t{32} << 20;  // per rank; larger calls pass through in pieces
  std::size_t shared_bytes = 0;                    // per rank, for your own kernels: see Group::shared
  std::optional<Seconds> timeout{};                // by default the engine's
  Sharing sharing = Sharing::automatic;            // VMM handles, else legacy IPC
  std::optional<Transport> transport{};            // by default the engine's
};

// One rank's membership. All ranks make the same calls in the same order, and each rank's calls must be ordered too:
// one thread and one stream at a time. A group must outlive the CUDA graphs that captured its calls.
class SHAPEJIT_API Group {
 public:
  // Collective. If any rank fails, all throw.
  Group(Engine& engine, int rank, int size, const AllGather& all_gather, const GroupOptions& options = {});

  // Collective over an ncclComm_t, which is used only while the group is made. The device is the communicator's.
  static Group from_nccl(Engine& engine, ncclComm* communicator, GroupOptions options = {});

  // All ranks of a group within this process, one for each entry of `devices`; give each to a thread of its own.
  static std::vector<Group> threads(Engine& engine, std::span<const Device> devices, const GroupOptions& options = {});

  // The same, with all `size` ranks on one device.
  static std::vector<Group> threads(Engine& engine, int size, const GroupOptions& options = {});

  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
  [[nodiscard]] Device device() const;
  [[nodiscard]] Sharing sharing() const;  // automatic over NCCL

  // Never automatic, and the same on every rank. The reason is a phrase for people.
  [[nodiscard]] Transport transport() const;
  [[nodiscard]] const std::string& transport_reason() const;

  // The peer pointer to `rank`'s shared_bytes, which start as zeros.
  [[nodiscard]] void* shared(int rank) const;

  // For a kernel of your own that waits for peers. Throws over NCCL.
  [[nodiscard]] Peers peers() const;

  // Launches such a kernel. Every rank uses the same grid, of at most max_blocks(). If it throws, it has refused.
  template <class AnyKernel, class... Arguments>
  void launch(const AnyKernel& kernel, const Launch& where, const Arguments&... arguments) {
    launch_in_step(where, [&] { kernel(where, arguments...); });
  }
  [[nodiscard]] unsigned max_blocks() const;

  // Work queued on `stream` after this sees what every rank's stream did before it.
  void barrier(Stream stream = nullptr);

  // Stands in for a collective call that this rank cannot make, so that the others fail at once instead of pairing up
  // with its next one. If all ranks refuse, the group goes on. Operators do this by themselves when they throw.
  void refuse(Stream stream = nullptr) noexcept;

  // Throws if the group has failed, without waiting. A failed group stays failed.
  void check() const;
  [[nodiscard]] bool failed() const;

  [[nodiscard]] detail::GroupRank& state() const { return *state_; }

 private:
  explicit Group(std::shared_ptr<detail::GroupRank> state) : state_(std::move(state)) {}

  void launch_in_step(const Launch& where, const std::function<void()>& queue);

  std::shared_ptr<detail::GroupRank> state_;
};

}  // namespace shapejit
