// One all-gather or all-to-all through the group's heaps; docs/protocols.md argues its ordering.
//
// Every rank stores its message into its own slot of every heap, part by part, and raises a flag per part. The
// exchange's number (its epoch) lives in the heap, so a replayed graph counts like an eager call. Even and odd epochs
// use separate slots and flags. Every thread of the grid constructs an Exchange, then calls send and receive once.
//
// Over NCCL the peers' heaps are outboxes in this rank's own memory, and there are no flags. One launch only sends, and
// must return after that; the next only receives.
#pragma once

#include "shapejit/common/view.cuh"
#include "shapejit/common/waiting.cuh"

namespace shapejit {

template <int Ranks>
class Exchange {
 public:
  __device__ __forceinline__ Exchange(const abi::Peers<Ranks>& peers, const abi::Message& message)
      : peers_(peers),
        message_(message),
        home_(peers.heap[peers.rank]),
        epoch_(static_cast<u32>(load_relaxed(&home_->calls) >> 32)),
        fault_(load_relaxed(&home_->fault)) {}

  // `source(i)` points to unit i of this rank's whole payload.
  template <class Unit, class Source>
  __device__ __forceinline__ void send(Source source) {
    send_values<Unit>(message_.bytes, [&](u64 i) { return *source(i); });
  }

  // For payloads that differ in length: the message is the longest one's, and this rank has the first `own_bytes` of
  // it. All raise the same flags. `value_of(i)` returns unit i of this rank's whole payload.
  template <class Unit, class ValueOf>
  __device__ __forceinline__ void send_values(u32 own_bytes, ValueOf value_of) {
    send_each<Unit>(own_bytes, [&](int /*peer*/, u64 i) { return value_of(i); });
  }

  // The same with a payload for each peer, of which `value_of(peer, i)` returns unit i.
  template <class Unit, class ValueOf>
  __device__ __forceinline__ void send_each(u32 own_bytes, ValueOf value_of) {
    const u32 part_bytes = ceil_div<u32>(message_.bytes, parts() * sizeof(Chunk)) * sizeof(Chunk);
    const u64 first_unit = message_.first_byte / sizeof(Unit);
    send_parts([&](int peer, char* slot, u32 part) {
      const u32 end = least((part + 1) * part_bytes, own_bytes) / sizeof(Unit);
      for (u32 i = part * part_bytes / sizeof(Unit) + threadIdx.x; i < end; i += blockDim.x) {
        const Unit value = value_of(peer, first_unit + i);
        if (healthy()) reinterpret_cast<Unit*>(slot)[i] = value;
      }
    });
  }

  // For messages that differ between peers: a block calls `fill(peer, slot, part)` to store one of the parts().
  template <class Fill>
  __device__ __forceinline__ void send_parts(Fill fill) {
    if (message_.phase == abi::Phase::receive) return;
#pragma unroll 1
    for (u32 job = blockIdx.x; job < Ranks * parts(); job += gridDim.x) {
      // Each rank starts with its neighbour, so that no link is everyone's first.
      const int peer = (peers_.rank + 1 + job) % Ranks;
      const u32 part = job / Ranks;
      u64* flags = peers_.heap[peer]->flags[epoch_ % 2][peers_.rank];
      fill(peer, slot(peers_.heap[peer], peers_.rank), part);
      if (only_sends()) continue;
      // A flag left over from 2^32 epochs ago would pass for a new one, so unused flags are cleared.
      if (fault_ == 0 && part == 0 && threadIdx.x >= parts() && threadIdx.x < abi::kMaxParts) flags[threadIdx.x] = 0;
      const bool failed = __syncthreads_or(fault_ != 0);
      if (!failed && threadIdx.x == 0) store_release(&flags[part], u64{epoch_} << 32 | message_.signature);
    }
  }

  __device__ __forceinline__ bool only_sends() const { return message_.phase == abi::Phase::send; }

  // Waits for every rank's message. On false the group has failed, and the slots hold nothing of use.
  __device__ __forceinline__ bool receive() {
    if (message_.phase == abi::Phase::receive) return healthy();
#pragma unroll 1
    for (u32 job = threadIdx.x; job < Ranks * parts() && fault_ == 0; job += blockDim.x)
      await(job % Ranks, job / Ranks);
    if (fault_ != 0) store_relaxed(peers_.status, fault_);
    const bool failed = __syncthreads_or(fault_ != 0);
    // The blocks' shares add up to 2^32, so the epoch moves only when all have read it.
    if (threadIdx.x == 0) add_relaxed(&home_->calls, blockIdx.x == 0 ? (1ULL << 32) - (gridDim.x - 1) : 1);
    return !failed;
  }

  // Where `rank`'s message has arrived. Slots are peers.slot_bytes apart.
  __device__ __forceinline__ char* received(int rank) const { return slot(home_, rank); }

  __device__ __forceinline__ u32 parts() const {
    return message_.bytes == 0 ? 1 : least<u32>(ceil_div(message_.bytes, abi::kPartBytes), abi::kMaxParts);
  }

  // If not, store nothing: a failed rank is no longer in step, and might overwrite what a slow one still reads.
  __device__ __forceinline__ bool healthy() const { return fault_ == 0; }

 private:
  __device__ __forceinline__ char* slot(abi::HeapHeader* heap, int sender) const {
    return reinterpret_cast<char*>(heap + 1) + u64{epoch_ % 2 * Ranks + sender} * peers_.slot_bytes;
  }

  __device__ __forceinline__ void await(u32 sender, u32 part) {
    u64 flag = 0;
    fault_ = await_peer(peers_, Ranks, sender, [&] {
      flag = load_acquire(&home_->flags[epoch_ % 2][sender][part]);
      return flag != 0 && flag >> 32 == epoch_;
    });
    if (fault_ == 0 && static_cast<u32>(flag) != message_.signature)
      fault_ = fail_group(peers_, Ranks, abi::kFaultMismatch, sender);
  }

  const abi::Peers<Ranks>& peers_;
  const abi::Message message_;
  abi::HeapHeader* const home_;
  const u32 epoch_;
  u64 fault_;
};

}  // namespace shapejit
