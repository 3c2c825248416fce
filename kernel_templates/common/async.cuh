// Copies from global to shared memory that pass no register. A thread gathers them in groups, and awaits those in
// order.
#pragma once

#include "shapejit/common/memory.cuh"

namespace shapejit {

// The chunk at `from`, or else zeros, with no access.
__device__ __forceinline__ void copy_chunk_async(void* to, u64 from, bool wanted) {
#ifdef SHAPEJIT_EMULATOR
  *static_cast<Chunk*>(to) = wanted ? *reinterpret_cast<const Chunk*>(from) : Chunk{};
#else
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(static_cast<u32>(__cvta_generic_to_shared(to))), "l"(from), "r"(wanted ? 16 : 0)
               : "memory");
#endif
}

__device__ __forceinline__ void close_copy_group() {
#ifndef SHAPEJIT_EMULATOR
  asm volatile("cp.async.commit_group;" : : : "memory");
#endif
}

// Until no more than the latest `Pending` of this thread's groups are under way.
template <int Pending>
__device__ __forceinline__ void await_copy_groups() {
#ifndef SHAPEJIT_EMULATOR
  asm volatile("cp.async.wait_group %0;" : : "n"(Pending) : "memory");
#endif
}

}  // namespace shapejit
