// Waiting for a peer, for no longer than the group's timeout.
#pragma once

#include "shapejit/common/order.cuh"

namespace shapejit {

// Tells every rank, so that none waits out its own timeout. Returns the fault.
template <int Room>
__device__ __forceinline__ u64 fail_group(const abi::Peers<Room>& peers, int ranks, u64 kind, u32 culprit) {
  const u64 fault = abi::fault_of(kind, culprit, peers.rank);
#pragma unroll 1
  for (int rank = 0; rank < ranks; ++rank) store_relaxed(&peers.heap[rank]->fault, fault);
  return fault;
}

// Polls until `arrived()`, and returns 0; or returns the group's fault, which names `sender` if the time ran out.
template <int Room, class Arrived>
__device__ __forceinline__ u64 await_peer(const abi::Peers<Room>& peers, int ranks, u32 sender, Arrived arrived) {
  constexpr u32 kPollsPerCheck = 64;
  u64 deadline = 0;
#pragma unroll 1
  for (u32 poll = 1; !arrived(); ++poll) {
    spin();
    if (poll % kPollsPerCheck != 0) continue;
    if (const u64 fault = load_relaxed(&peers.heap[peers.rank]->fault); fault != 0) return fault;
    const u64 now = nanoseconds();
    if (deadline == 0) deadline = now + peers.timeout_ns;
    if (now > deadline) return fail_group(peers, ranks, abi::kFaultTimeout, sender);
  }
  return 0;
}

}  // namespace shapejit
