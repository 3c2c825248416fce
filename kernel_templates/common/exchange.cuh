// An all-gather or all-to-all of a message that fits a slot, for kernels in which every block needs all of it.
//
// Every thread of the grid constructs an Exchange, and calls one of the sends. Unless only_sends(), it then calls
// receive(), and only after that may it admit a successor.
#pragma once

#include "shapejit/common/mailboxes.cuh"

namespace shapejit {

template <int Ranks>
class Exchange : public Mailboxes<Ranks> {
  using Base = Mailboxes<Ranks>;
  using Base::fault_;
  using Base::flow_;

 public:
  __device__ __forceinline__ Exchange(const abi::Peers<Ranks>& peers, const abi::Flow& flow, u64 addresses = 0)
      : Base(peers, flow, flow.parts, addresses) {}

  // `value_of(i)` returns unit i of this rank's whole payload. It goes to the peers for which `wants(peer)`.
  template <class Unit, class Wants, class ValueOf>
  __device__ __forceinline__ void send(Wants wants, ValueOf value_of) {
    send_parts([&](const Part& part) {
      u64 wanting = 0;
      for (int peer = 0; peer < Ranks; ++peer) wanting |= u64{wants(peer)} << peer;
#pragma unroll 1
      for (u32 i = threadIdx.x; i < part.count<Unit>() && wanting != 0; i += blockDim.x) {
        const Unit value = value_of(part.first<Unit>() + i);
#pragma unroll 8
        for (int peer = 0; peer < Ranks; ++peer) {
          if ((wanting >> peer & 1) != 0) this->template outbox<Unit>(peer, part.offset)[i] = value;
        }
      }
    });
  }

  template <class Unit, class ValueOf>
  __device__ __forceinline__ void send(ValueOf value_of) {
    send<Unit>([](int /*peer*/) { return true; }, value_of);
  }

  // The same with a payload for each peer, of which `value_of(peer, i)` returns unit i.
  template <class Unit, class Wants, class ValueOf>
  __device__ __forceinline__ void send_each(Wants wants, ValueOf value_of) {
    send_parts([&](const Part& part) {
#pragma unroll 1
      for (int peer = 0; peer < Ranks; ++peer) {
        if (!wants(peer)) continue;
#pragma unroll 1
        for (u32 i = threadIdx.x; i < part.count<Unit>(); i += blockDim.x)
          this->template outbox<Unit>(peer, part.offset)[i] = value_of(peer, part.first<Unit>() + i);
      }
    });
  }

  __device__ __forceinline__ void send_nothing() {
    send_parts([](const Part& /*part*/) {});
  }

  // Whether `peer` has begun this exchange.
  __device__ __forceinline__ bool has_begun(int peer) const {
    return this->is_of_this_epoch(load_acquire(this->filled(this->home_, peer)));
  }

  // Waits for every rank's message. On false the group has failed, and the slots hold nothing of use.
  __device__ __forceinline__ bool receive() {
    if (!this->has_flags()) return fault_ == 0;
#pragma unroll 1
    for (u32 flag = threadIdx.x; flag < Ranks * flow_.parts; flag += blockDim.x) this->await_filled(flag, 0);
    return this->leave();
  }

 private:
  // No block waits while a part is left to send.
  template <class Fill>
  __device__ __forceinline__ void send_parts(Fill fill) {
    if (flow_.phase == abi::Phase::receive) return;
#pragma unroll 1
    for (u32 job = this->first_job_; job < flow_.parts; job = Base::ticket()) {
      if (fault_ == 0) fill(this->part_at(job, job));
      __syncthreads();
#pragma unroll 1
      for (u32 peer = threadIdx.x; peer < Ranks && this->has_flags() && fault_ == 0; peer += blockDim.x)
        this->raise(peer, job, 0);
      if (job + 1 == flow_.parts) return;
      if (threadIdx.x + 1 == blockDim.x) Base::ticket() = this->job_after(job);
      __syncthreads();
    }
  }
};

}  // namespace shapejit
