// Loads and stores. None uses the non-coherent path, so all may read what a peer or a predecessor wrote.
#pragma once

#include "shapejit/common/types.cuh"

namespace shapejit {

// Sixteen bytes, the widest access a thread can make.
struct alignas(16) Chunk {
  u32 word[4];
};

template <class T>
inline constexpr int kChunkElements = sizeof(Chunk) / sizeof(T);

// `once` is for long streams: it keeps them from displacing shared data in the L1, and has the L2 fetch 256 bytes at a
// time, which is worth 4% of the bandwidth. `never` offers the line for eviction from the L2 too.
enum class Reuse { often, once, never };

template <Reuse Hint = Reuse::often>
__device__ __forceinline__ Chunk load_chunk(const void* address) {
#ifdef SHAPEJIT_EMULATOR
  return *static_cast<const Chunk*>(address);
#else
  Chunk c;
  if constexpr (Hint == Reuse::once) {
    asm volatile("ld.global.L1::no_allocate.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(c.word[0]), "=r"(c.word[1]), "=r"(c.word[2]), "=r"(c.word[3])
                 : "l"(address)
                 : "memory");
  } else if constexpr (Hint == Reuse::never) {
    asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(c.word[0]), "=r"(c.word[1]), "=r"(c.word[2]), "=r"(c.word[3])
                 : "l"(address)
                 : "memory");
  } else {
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(c.word[0]), "=r"(c.word[1]), "=r"(c.word[2]), "=r"(c.word[3])
                 : "l"(address)
                 : "memory");
  }
  return c;
#endif
}

// Eight bytes. The L2 fetches all of their line of 128.
__device__ __forceinline__ u64 load_with_line(const void* address) {
  u64 bits;
#ifdef SHAPEJIT_EMULATOR
  memcpy(&bits, address, sizeof(bits));
#else
  asm volatile("ld.global.L2::128B.b64 %0, [%1];" : "=l"(bits) : "l"(address) : "memory");
#endif
  return bits;
}

// The element of 32 or 16 bits at `address`, or else zero, with no access. A branch costs more, above all to compile.
template <class T>
__device__ __forceinline__ T load_if(bool wanted, u64 address) {
  BitsOf<T> bits = 0;
#ifdef SHAPEJIT_EMULATOR
  if (wanted) bits = *reinterpret_cast<const BitsOf<T>*>(address);
#else
  if constexpr (sizeof(T) == 4) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.b32 %0, [%1]; }"
                 : "+r"(bits)
                 : "l"(address), "r"(u32{wanted})
                 : "memory");
  } else {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.b16 %0, [%1]; }"
                 : "+h"(bits)
                 : "l"(address), "r"(u32{wanted})
                 : "memory");
  }
#endif
  return bit_cast<T>(bits);
}

// For a line that is not read again soon: the L2 offers it for eviction first.
__device__ __forceinline__ void store_chunk_for_good(void* address, const Chunk& c) {
#ifdef SHAPEJIT_EMULATOR
  *static_cast<Chunk*>(address) = c;
#else
  asm volatile("st.global.cs.v4.u32 [%4], {%0, %1, %2, %3};"
               :
               : "r"(c.word[0]), "r"(c.word[1]), "r"(c.word[2]), "r"(c.word[3]), "l"(address)
               : "memory");
#endif
}

// Eight or sixteen bytes of any type, which are not needed again.
template <class T>
__device__ __forceinline__ T load_for_good(const T* address) {
#ifdef SHAPEJIT_EMULATOR
  return *address;
#else
  if constexpr (sizeof(T) == 8) {
    u64 bits;
    asm volatile("ld.global.cs.b64 %0, [%1];" : "=l"(bits) : "l"(address) : "memory");
    return bit_cast<T>(bits);
  } else {
    return bit_cast<T>(load_chunk<Reuse::never>(address));
  }
#endif
}

// Eight or sixteen bytes in one access, which the compiler might otherwise split.
template <Reuse Hint, class T>
__device__ __forceinline__ void store_whole(T* address, const T& value) {
#ifdef SHAPEJIT_EMULATOR
  *address = value;
#else
  if constexpr (sizeof(T) == 8 && Hint == Reuse::never) {
    asm volatile("st.global.cs.b64 [%1], %0;" : : "l"(bit_cast<u64>(value)), "l"(address) : "memory");
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("st.global.b64 [%1], %0;" : : "l"(bit_cast<u64>(value)), "l"(address) : "memory");
  } else if constexpr (Hint == Reuse::never) {
    store_chunk_for_good(address, bit_cast<Chunk>(value));
  } else {
    const Chunk c = bit_cast<Chunk>(value);
    asm volatile("st.global.v4.u32 [%4], {%0, %1, %2, %3};"
                 :
                 : "r"(c.word[0]), "r"(c.word[1]), "r"(c.word[2]), "r"(c.word[3]), "l"(address)
                 : "memory");
  }
#endif
}

inline constexpr u32 kLineBytes = 128;

// Leaves an aligned line undefined, so that the L2 need not write it to memory.
__device__ __forceinline__ void discard_line(void* line) {
#ifdef SHAPEJIT_EMULATOR
  memset(line, 0xff, kLineBytes);
#else
  asm volatile("discard.global.L2 [%0], 128;" : : "l"(line) : "memory");
#endif
}

__device__ __forceinline__ void prefetch_to_l2([[maybe_unused]] const void* address) {
#ifndef SHAPEJIT_EMULATOR
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address) : "memory");
#endif
}

// The whole chunks within a range, by one thread. Does nothing before sm_90.
__device__ __forceinline__ void prefetch_to_l2([[maybe_unused]] const void* first, [[maybe_unused]] u32 bytes) {
#if !defined(SHAPEJIT_EMULATOR) && __CUDA_ARCH__ >= 900
  const u64 begin = (reinterpret_cast<u64>(first) + 15) & ~15ULL;
  const u64 end = (reinterpret_cast<u64>(first) + bytes) & ~15ULL;
  if (begin < end)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" : : "l"(begin), "r"(u32(end - begin)) : "memory");
#endif
}

template <class T>
__device__ __forceinline__ T* dynamic_shared() {
#ifdef SHAPEJIT_EMULATOR
  return static_cast<T*>(emulator::self->shared);
#else
  extern __shared__ Chunk shapejit_dynamic_shared[];
  return reinterpret_cast<T*>(shapejit_dynamic_shared);
#endif
}

}  // namespace shapejit
