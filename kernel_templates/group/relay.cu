// What a rank does on the device around NCCL's rounds: it opens an exchange by writing its header, compares the headers
// that have come, and closes the exchange by passing the verdict to the operator's kernel. One thread for each rank.
#include "shapejit/common/order.cuh"

using namespace shapejit;

// Keeps the stream from reaching a payload whose counts may not match, until NCCL has been told to give up.
__device__ __forceinline__ void hold(const abi::RelayBoard& board) {
  constexpr u64 kLongestNs = 10'000'000'000;
  constexpr u64 kAbortNs = 10'000'000;
  if (load_relaxed(&board.aborting) != 0) return;
  for (const u64 start = nanoseconds(); load_relaxed(&board.aborting) == 0 && nanoseconds() - start < kLongestNs;)
    spin();
  for (const u64 start = nanoseconds(); nanoseconds() - start < kAbortNs;) spin();
}

__global__ void relay(abi::RelayBoard* board, abi::HeapHeader* home, const int rank, const u32 signature,
                      const u32 stages) {
  if (stages == abi::kRelayOpen) {
    if (threadIdx.x != 0) return;
    const u64 number = load_relaxed(&board->opened) + 1;
    store_relaxed(&board->headers[rank], number << 32 | signature);
    store_release(&board->opened, number);
    return;
  }
  if ((stages & abi::kRelayCompare) != 0) {
    const bool differs = load_relaxed(&board->headers[threadIdx.x]) != load_relaxed(&board->headers[rank]);
    if (differs && load_relaxed(&board->fault) == 0)
      store_release(&board->fault, abi::fault_of(abi::kFaultMismatch, threadIdx.x, rank));
    __syncthreads();
  }
  if (threadIdx.x != 0) return;
  const u64 fault = load_relaxed(&board->fault);
  if ((stages & abi::kRelayClose) != 0) {
    home->fault = fault;
    store_relaxed(&board->closed, load_relaxed(&board->opened));
  } else if (fault != 0) {
    hold(*board);
  }
}
