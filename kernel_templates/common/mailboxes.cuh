// What the two kinds of exchange share: slots, flags and jobs. docs/protocols.md argues their ordering and progress.
//
// Every rank stores its message into its own slot of every heap, part by part, and raises a flag per part. The
// exchange's number (its epoch) lives in the heap, so a replayed graph counts like an eager call. Even and odd epochs
// use separate slots and flags. Blocks take jobs by ticket, so one resident block is enough.
//
// Over NCCL the peers' heaps are outboxes in this rank's own memory, and there are no flags or tickets. One launch only
// sends; the next only receives.
#pragma once

#include "shapejit/common/view.cuh"
#include "shapejit/common/waiting.cuh"
// It builds on the others' abi.cuh.
#include "shapejit/common/flow_abi.cuh"

namespace shapejit {

// A stretch of the payload, and where it lies in every slot.
struct Part {
  i64 first_byte;
  u32 bytes, offset;

  template <class Unit>
  __device__ __forceinline__ u64 first() const {
    return first_byte / sizeof(Unit);
  }
  template <class Unit>
  __device__ __forceinline__ u32 count() const {
    return bytes / sizeof(Unit);
  }
};

template <int Ranks>
class Mailboxes {
 public:
  // This rank's slot at `peer`.
  template <class Unit = char>
  __device__ __forceinline__ Unit* outbox(int peer, u32 offset = 0) const {
    return reinterpret_cast<Unit*>(slot(peers_.heap[peer], peers_.rank) + offset);
  }

  // Where `rank`'s message arrives. Slots are peers.slot_bytes apart.
  template <class Unit = char>
  __device__ __forceinline__ Unit* received(int rank, u32 offset = 0) const {
    return reinterpret_cast<Unit*>(slot(home_, rank) + offset);
  }

  __device__ __forceinline__ bool only_sends() const { return flow_.phase == abi::Phase::send; }

 protected:
  // It ends with wait_for_predecessor(addresses). The first ticket and the fault may be read before that, since an
  // exchange admits its successor only once it has changed both for the last time.
  __device__ __forceinline__ Mailboxes(const abi::Peers<Ranks>& peers, const abi::Flow& flow, u32 jobs, u64 addresses)
      : peers_(peers), flow_(flow), home_(peers.heap[peers.rank]), jobs_(jobs) {
    __shared__ u64 start[2];
    if (threadIdx.x == 0) {
      const u64 fault = load_relaxed(&home_->fault);
      start[0] = has_flags() ? draw() : blockIdx.x;
      start[1] = fault;
    }
    __syncthreads();
    first_job_ = static_cast<u32>(start[0]);
    epoch_ = static_cast<u32>(start[0] >> 32);
    fault_ = start[1];
    wait_for_predecessor(addresses | addresses_of(slot(home_, 0)));
  }

  __device__ __forceinline__ bool has_flags() const { return flow_.phase == abi::Phase::whole; }

  // Through which one thread tells the block its next job.
  static __device__ __forceinline__ u32& ticket() {
    __shared__ u32 drawn;
    return drawn;
  }

  // For one thread of a block. Jobs from `jobs_` on are none.
  __device__ __forceinline__ u32 job_after(u32 job) const {
    return job + 1 == jobs_ ? jobs_ : has_flags() ? static_cast<u32>(draw()) : job + gridDim.x;
  }

  __device__ __forceinline__ Part part_at(u32 number, u32 place) const {
    const u32 before = number * flow_.part_bytes;
    return {flow_.first_byte + before, least(flow_.bytes - before, flow_.part_bytes), place * flow_.part_bytes};
  }

  static __device__ __forceinline__ abi::Flags<Ranks>& flags_of(abi::HeapHeader* heap) {
    return *reinterpret_cast<abi::Flags<Ranks>*>(heap->flags);
  }

  // Numbered place * Ranks + sender.
  __device__ __forceinline__ u64* filled(abi::HeapHeader* heap, u32 number) const {
    return &flags_of(heap).filled[epoch_ % 2][number];
  }

  __device__ __forceinline__ bool is_of_this_epoch(u64 flag) const { return flag != 0 && flag >> 32 == epoch_; }

  // After a barrier that follows the part's stores.
  __device__ __forceinline__ void raise(int peer, u32 place, u32 lap) const {
    store_release(filled(peers_.heap[peer], place * Ranks + peers_.rank), flag_of(lap));
  }

  // On the first lap, any other flag of this epoch is that of a different call.
  __device__ __forceinline__ void await_filled(u32 number, u32 lap) {
    u64 flag = 0;
    await(number % Ranks, [&] {
      flag = load_acquire(filled(home_, number));
      return lap == 0 ? is_of_this_epoch(flag) : flag == flag_of(lap);
    });
    if (fault_ == 0 && flag != flag_of(lap)) fault_ = fail_group(peers_, Ranks, abi::kFaultMismatch, number % Ranks);
  }

  template <class Arrived>
  __device__ __forceinline__ void await(u32 peer, Arrived arrived) {
    if (fault_ == 0) fault_ = await_peer(peers_, Ranks, peer, arrived);
  }

  // The whole block calls this last. Returns whether the group is sound.
  __device__ __forceinline__ bool leave() const {
    if (fault_ != 0) {
      store_relaxed(peers_.status, fault_);
      __threadfence();
    }
    const bool failed = __syncthreads_or(fault_ != 0);
    // A flag left over from 2^32 epochs ago would pass for a new one, so the unused places are cleared in turn.
    const u32 place = epoch_ / 2 % abi::most_places(Ranks);
    if (blockIdx.x == 0 && place >= flow_.places && threadIdx.x < 32) {
#pragma unroll
      for (u32 sender = threadIdx.x; sender < Ranks; sender += 32) *filled(home_, place * Ranks + sender) = 0;
    }
    return !failed;
  }

  const abi::Peers<Ranks>& peers_;
  const abi::Flow flow_;
  abi::HeapHeader* const home_;
  const u32 jobs_;
  u32 first_job_, epoch_;
  u64 fault_;  // if set, store nothing: a failed rank is out of step, and might overwrite what a slow one still reads

 private:
  // Returns epoch << 32 | job. Each block draws until it gets the last job or none, so the number of draws is known,
  // and the last one moves on to the next epoch.
  __device__ __forceinline__ u64 draw() const {
    const u32 draws = jobs_ + gridDim.x - 1;
    const u64 drawn = atomicAdd(&home_->calls, 1ULL);
    return static_cast<u32>(drawn) + 1 < draws ? drawn : atomicAdd(&home_->calls, (1ULL << 32) - draws) - 1;
  }

  __device__ __forceinline__ u64 flag_of(u32 lap) const {
    return u64{epoch_} << 32 | (lap == 0 ? flow_.signature : (flow_.signature + 2 * lap) | 1);
  }

  __device__ __forceinline__ char* slot(abi::HeapHeader* heap, int sender) const {
    return reinterpret_cast<char*>(heap + 1) + u64{epoch_ % 2 * Ranks + sender} * peers_.slot_bytes;
  }
};

}  // namespace shapejit
