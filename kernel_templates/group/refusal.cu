// Stands in for a call that this rank cannot make. Like barrier.cu it is an exchange without a payload, which ends well
// only if every rank refuses too. A peer that has launched a kernel of the user's takes no part in exchanges, so this
// also watches for one that reaches a barrier of peers.cuh instead. One block, with a thread for each of that kernel's.
//
// Constants: kRanks.
#include "shapejit/common/exchange.cuh"

using namespace shapejit;

__global__ void refusal(const __grid_constant__ abi::Peers<kRanks> peers, const abi::Flow flow,
                        const abi::TeamTable* table) {
  Exchange<kRanks> exchange(peers, flow);
  exchange.send_nothing();

  const u64* arrivals = table->arrivals[threadIdx.x];
  const u64 own_arrivals = load_relaxed(&arrivals[peers.rank]);
  u64 fault = 0;
  for (int peer = 0; peer < kRanks && fault == 0; ++peer) {
    bool exchanges = false;
    fault = await_peer(peers, kRanks, peer, [&] {
      // In this order: a peer that is at a barrier of a later launch has raised its flag before.
      const bool at_barrier = load_acquire(&arrivals[peer]) > own_arrivals;
      exchanges = exchange.has_begun(peer);
      return exchanges || at_barrier;
    });
    if (fault == 0 && !exchanges) fault = fail_group(peers, kRanks, abi::kFaultMismatch, peer);
  }
  __syncthreads();
  exchange.receive();
}
