// An all-gather or all-to-all of any size in one launch, for kernels that can use each part as it comes.
//
// A job sends one part to every rank, and receives an earlier one from every rank, so the link, the sender's memory and
// the receiver's are busy together. Parts go round the slots, and a place is refilled once its reader says so. A block
// has `Workers` threads that move data, and after them a warp that meanwhile raises and awaits the flags.
#pragma once

#include "shapejit/common/mailboxes.cuh"

namespace shapejit {

template <int Ranks, int Workers>
class Pipeline : public Mailboxes<Ranks> {
  using Base = Mailboxes<Ranks>;
  using Base::fault_;
  using Base::flow_;
  using Base::home_;
  using Base::peers_;

 public:
  __device__ __forceinline__ Pipeline(const abi::Peers<Ranks>& peers, const abi::Flow& flow)
      : Base(peers, flow, flow.parts + flow.lag, 0), failed_(fault_ != 0) {}

  // Every thread of the grid calls this once. For each part, the workers of some block call `fill(part)` to store it in
  // every outbox, and those of some block call `drain(part, arrived)`. If it has not arrived, the group has failed.
  template <class Fill, class Drain>
  __device__ __forceinline__ void run(Fill fill, Drain drain) {
    __shared__ bool has_room;  // for the job on the ticket
    const bool works = threadIdx.x < Workers;
    bool needs_room = refills(this->first_job_);
#pragma unroll 1
    for (u32 job = this->first_job_; job < this->jobs_;) {
      const bool fills = flow_.phase != abi::Phase::receive && job < flow_.parts;
      const bool drains = flow_.phase != abi::Phase::send && job >= flow_.lag;
      if (needs_room) {
        if (signals()) await_room(job);
        failed_ = __syncthreads_or(fault_ != 0);
      }

      if (works) {
        if (fills && !failed_) fill(part(job));
      } else {
        u32 next = threadIdx.x == Workers ? this->job_after(job) : 0;
        if (signals()) await_part(job);
        next = __shfl_sync(~0U, next, 0);
        const bool found = __all_sync(~0U, !signals() || finds_room(next));
        if (threadIdx.x == Workers) {
          Base::ticket() = next;
          has_room = found;
        }
      }
      failed_ = __syncthreads_or(fault_ != 0);

      const u32 next = Base::ticket();
      needs_room = !has_room;
      if (works && drains) drain(part(job - flow_.lag), !failed_);
      if (signals() && fills) announce(job);
      signals_wait_for_workers();
      if (signals() && drains) give_back(job - flow_.lag);
      job = next;
    }
    if (this->has_flags()) this->leave();
    // No sooner: a successor could take the multiprocessors that a peer on this GPU needs in order to send.
    admit_successor();
  }

  // A barrier for `fill` and `drain`.
  static __device__ __forceinline__ void sync_workers() {
#ifdef SHAPEJIT_EMULATOR
    emulator::Thread* const thread = emulator::self;
    thread->runtime->across_threads(thread, 0, Workers, nullptr, [](void* const* /*threads*/, unsigned /*count*/){});
    emulator::self = thread;
#else
    asm volatile("bar.sync 1, %0;" : : "n"(Workers) : "memory");
#endif
  }

  // Calls `store(i, load(i))` for this worker's share of the numbers below `count`, with several loads in flight.
  template <class Load, class Store>
  static __device__ __forceinline__ void move(u32 count, Load load, Store store) {
    constexpr u32 kInFlight = 4;
#pragma unroll 1
    for (u32 base = threadIdx.x; base < count; base += kInFlight * Workers) {
      decltype(load(0U)) values[kInFlight];
#pragma unroll
      for (u32 n = 0, i = base; n < kInFlight; ++n, i += Workers) {
        if (i < count) values[n] = load(i);
      }
#pragma unroll
      for (u32 n = 0, i = base; n < kInFlight; ++n, i += Workers) {
        if (i < count) store(i, values[n]);
      }
    }
  }

  // The same for every rank, with `load(rank, i)` and `store(rank, i, value)`.
  template <class Load, class Store>
  static __device__ __forceinline__ void move_each(u32 count, Load load, Store store) {
    const auto rank_of = [](u32 n) { return n / 32 % Ranks; };
    const auto number_of = [](u32 n) { return n / (32 * Ranks) * 32 + n % 32; };
    move(
        ceil_div(count, 32U) * 32 * Ranks, [&](u32 n) { return load(rank_of(n), least(number_of(n), count - 1)); },
        [&](u32 n, const decltype(load(0U, 0U))& value) {
          if (number_of(n) < count) store(rank_of(n), number_of(n), value);
        });
  }

  // Fills every outbox with the part's first `count` units. `value_of(i)` returns unit i of the whole payload.
  template <class Unit, class ValueOf>
  __device__ __forceinline__ void send(const Part& part, u32 count, ValueOf value_of) const {
    move(
        count, [&](u32 i) -> Unit { return value_of(part.first<Unit>() + i); },
        [&](u32 i, const Unit& value) {
#pragma unroll 4
          for (int peer = 0; peer < Ranks; ++peer) this->template outbox<Unit>(peer, part.offset)[i] = value;
        });
  }

  // The same with a payload for each peer, of which `value_of(peer, i)` returns unit i.
  template <class Unit, class ValueOf>
  __device__ __forceinline__ void send_each(const Part& part, ValueOf value_of) const {
    move_each(
        part.count<Unit>(), [&](u32 peer, u32 i) -> Unit { return value_of(peer, part.first<Unit>() + i); },
        [&](u32 peer, u32 i, const Unit& value) { this->template outbox<Unit>(peer, part.offset)[i] = value; });
  }

  // Unit i of the part that `rank` sent, or else NaN.
  template <class Unit>
  __device__ __forceinline__ Unit unit_from(int rank, const Part& part, u32 i, bool arrived) const {
    Unit unit;
    memset(&unit, 0xff, sizeof(Unit));
    if (arrived) unit = this->template received<Unit>(rank, part.offset)[i];
    return unit;
  }

  // Calls `store(rank, i, value)` for each rank's units of the part, numbered as in its whole payload.
  template <class Unit, class Store>
  __device__ __forceinline__ void receive_each(const Part& part, bool arrived, Store store) const {
    move_each(
        part.count<Unit>(), [&](u32 rank, u32 i) { return unit_from<Unit>(rank, part, i, arrived); },
        [&](u32 rank, u32 i, const Unit& value) { store(rank, part.first<Unit>() + i, value); });
  }

 private:
  // The workers go on at once.
  static __device__ __forceinline__ void signals_wait_for_workers() {
#ifdef SHAPEJIT_EMULATOR
    __syncthreads();
#else
    if (threadIdx.x < Workers) {
      asm volatile("bar.arrive 2, %0;" : : "n"(Workers + abi::kSignalThreads) : "memory");
    } else {
      __syncwarp();
      asm volatile("bar.sync 2, %0;" : : "n"(Workers + abi::kSignalThreads) : "memory");
    }
#endif
  }

  __device__ __forceinline__ bool signals() const { return threadIdx.x >= Workers && this->has_flags() && !failed_; }
  __device__ __forceinline__ Part part(u32 number) const { return this->part_at(number, number % flow_.places); }

  // Whether some job both sends and receives.
  __device__ __forceinline__ bool is_long() const { return flow_.parts > flow_.lag; }
  __device__ __forceinline__ bool refills(u32 number) const { return number >= flow_.places && number < flow_.parts; }

  template <class Visit>
  static __device__ __forceinline__ void for_own_peers(Visit visit) {
#pragma unroll 1
    for (u32 peer = threadIdx.x - Workers; peer < Ranks; peer += abi::kSignalThreads) visit(peer);
  }

  __device__ __forceinline__ u64* room_flag(abi::HeapHeader* heap, u32 number, u32 receiver) const {
    return &Base::flags_of(heap).drained[number % flow_.places * Ranks + receiver];
  }

  __device__ __forceinline__ bool has_room_at(u32 peer, u32 job) const {
    return load_acquire(room_flag(home_, job, peer)) == job / flow_.places;
  }

  __device__ __forceinline__ bool finds_room(u32 job) const {
    bool found = true;
    if (refills(job)) for_own_peers([&](u32 peer) { found = found && has_room_at(peer, job); });
    return found;
  }

  // A rank that never comes holds up the others' later parts, which must not be blamed on them.
  __device__ __forceinline__ void await_first_parts() {
    if (!is_long() || all_have_begun_) return;
    for_own_peers([&](u32 peer) {
      this->await(peer, [&] { return this->is_of_this_epoch(load_relaxed(this->filled(home_, peer))); });
    });
    __syncwarp();
    all_have_begun_ = true;
  }

  __device__ __forceinline__ void await_room(u32 job) {
    await_first_parts();
    for_own_peers([&](u32 peer) { this->await(peer, [&] { return has_room_at(peer, job); }); });
  }

  __device__ __forceinline__ void await_part(u32 job) {
    if (job < flow_.lag) return;
    await_first_parts();
    const u32 number = job - flow_.lag;
    for_own_peers([&](u32 peer) { this->await_filled(number % flow_.places * Ranks + peer, number / flow_.places); });
  }

  __device__ __forceinline__ void announce(u32 job) const {
    for_own_peers([&](u32 peer) {
      if (refills(job)) store_relaxed(room_flag(home_, job, peer), 0);
      this->raise(peer, job % flow_.places, job / flow_.places);
    });
  }

  // Frees the places of a part that has been drained. They are still in the L2, which then need not write them out.
  __device__ __forceinline__ void give_back(u32 number) const {
    if (!is_long()) return;
    const Part read = part(number);
#pragma unroll 1
    for (u32 line = threadIdx.x - Workers; line < read.bytes / kLineBytes; line += abi::kSignalThreads) {
#pragma unroll 4
      for (int rank = 0; rank < Ranks; ++rank) discard_line(this->received(rank, read.offset + line * kLineBytes));
    }
    if (!refills(number + flow_.places)) return;
    __syncwarp();
    for_own_peers(
        [&](u32 peer) { store_release(room_flag(peers_.heap[peer], number, peers_.rank), number / flow_.places + 1); });
  }

  bool failed_;  // the same in all the block's threads
  bool all_have_begun_ = false;
};

}  // namespace shapejit
