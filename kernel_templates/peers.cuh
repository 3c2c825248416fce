// For your own templates: a group's shared memory, its peer pointers, and a barrier. See docs/groups.md.
#pragma once

#include "shapejit/common/waiting.cuh"

namespace shapejit {

// Take it by value. The host gets it from Group::peers, and launches the kernel with Group::launch.
class Peers {
 public:
  __device__ __forceinline__ int rank() const { return table_->peers.rank; }
  __device__ __forceinline__ int size() const { return table_->ranks; }

  // The shared_bytes of `rank`, aligned to 256 bytes. Never read them through `const __restrict__` or __ldg.
  template <class T>
  __device__ __forceinline__ T* shared(int rank) const {
    return reinterpret_cast<T*>(table_of(rank) + 1);
  }

  // Every thread of the block calls this. It meets the block of the same index on every rank, and then sees all that
  // those blocks stored before it. On false, the same for all threads, the group has failed: store nothing more to
  // peers, and spoil the results.
  [[nodiscard]] __device__ __forceinline__ bool barrier() const {
    const abi::Peers<abi::kMaxRanks>& peers = table_->peers;
    const u32 block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    const int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    const int threads = blockDim.x * blockDim.y * blockDim.z;
    const u64 number = load_relaxed(&table_->arrivals[block][rank()]) + 1;
    u64 fault = load_relaxed(&peers.heap[rank()]->fault);
    if (!__syncthreads_or(fault != 0)) {
      for (int peer = thread; peer < size(); peer += threads)
        store_release(&table_of(peer)->arrivals[block][rank()], number);
      for (int peer = thread; peer < size() && fault == 0; peer += threads)
        fault = await_peer(peers, size(), peer, [&] { return load_acquire(&table_->arrivals[block][peer]) >= number; });
    }
    if (fault != 0) store_relaxed(peers.status, fault);
    return !__syncthreads_or(fault != 0);
  }

 private:
  __device__ __forceinline__ abi::TeamTable* table_of(int rank) const {
    return reinterpret_cast<abi::TeamTable*>(reinterpret_cast<char*>(table_->peers.heap[rank]) + table_->offset);
  }

  abi::TeamTable* table_;
};

}  // namespace shapejit
