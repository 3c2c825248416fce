// Stands in for a call that this rank cannot make. Like barrier.cu it is an exchange without a payload, which ends well
// only if every rank refuses too. A peer that has launched a kernel of the user's takes no part in exchanges, so this
// also watches for one that reaches a barrier of peers.cuh instead. One block, with a thread for each of that kernel's.
//
// Constants: kRanks.
#include "shapejit/common/exchange.cuh"

using namespace shapejit;

__global__ void refusal(const __grid_constant__ abi::Peers<kRanks> peers, const abi::Message message,
                        const abi::TeamTable* table) {
  wait_for_predecessor();
  const abi::HeapHeader& home = *peers.heap[peers.rank];
  const u32 epoch = static_cast<u32>(load_relaxed(&home.calls) >> 32);
  Exchange<kRanks> exchange(peers, message);
  exchange.send<Chunk>([](u64) -> const Chunk* { return nullptr; });

  const u64* arrivals = table->arrivals[threadIdx.x];
  const u64 own_arrivals = load_relaxed(&arrivals[peers.rank]);
  u64 fault = 0;
  for (int peer = 0; peer < kRanks && fault == 0; ++peer) {
    bool exchanges = false;
    fault = await_peer(peers, kRanks, peer, [&] {
      // In this order: a peer that is at a barrier of a later launch has raised its flag before.
      const bool at_barrier = load_acquire(&arrivals[peer]) > own_arrivals;
      const u64 flag = load_acquire(&home.flags[epoch % 2][peer][0]);
      exchanges = flag != 0 && flag >> 32 == epoch;
      return exchanges || at_barrier;
    });
    if (fault == 0 && !exchanges) fault = fail_group(peers, kRanks, abi::kFaultMismatch, peer);
  }
  __syncthreads();
  exchange.receive();
}
