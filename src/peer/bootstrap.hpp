// From the host's all-gather to a transport that all ranks agree on, and for IPC to heaps that all have mapped.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "device/context.hpp"
#include "peer/collective.hpp"
#include "peer/host_barrier.hpp"

namespace shapejit::detail {

struct Links {
  Transport transport = Transport::ipc;
  std::string reason{};
  std::vector<Memory> heaps{};  // by rank; none over NCCL
  Sharing sharing = Sharing::automatic;
  int ranks_on_gpu = 1;  // of the most crowded one
  std::vector<int> ranks_in_context{};
  std::shared_ptr<HostBarrier> host_barrier{};  // if there are several of those
};

// Collective. `total_bytes` follows from `options`, whose timeout and transport are set.
Links link_ranks(Context& context, const Collective& collective, const GroupOptions& options, std::size_t total_bytes);

}  // namespace shapejit::detail
