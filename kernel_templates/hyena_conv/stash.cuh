// A thread's points of a filter's spectrum, kept while the signal is transformed. Shared memory has room for three
// quarters of them.
//
// Constants: kBits; kFullPrecision: whether the last quarter stays in registers, at the price of a few spills. If not,
// all are cut to 24 bits, which changes them by a twentieth of the rounding error of f16.
#pragma once

#include "shapejit/common/fft.cuh"
#include "shapejit/common/memory.cuh"
#include "shapejit/hyena_conv/abi.cuh"

namespace shapejit {

using namespace abi::hyena;

inline constexpr int kFftThreads = (1 << kBits) / kThreadPoints;

// A transform that needs only half of a warp shares its block with another. Each has its own jobs and shared memory.
inline constexpr int kTeams = kFftThreads < 32 ? 2 : 1;

__device__ __forceinline__ u32 own_team() { return kTeams == 1 ? 0 : threadIdx.x / kFftThreads; }
__device__ __forceinline__ u32 fft_thread() { return kTeams == 1 ? threadIdx.x : threadIdx.x % kFftThreads; }

__device__ __forceinline__ void sync_team() { kTeams == 1 ? __syncthreads() : __syncwarp(0xffffU << 16 * own_team()); }

template <class Element>
__device__ __forceinline__ Element* team_shared() {
  constexpr u32 kEach = kFftThreads * (kThreadPoints + kStashedPoints) * sizeof(Complex) / sizeof(Element);
  return dynamic_shared<Element>() + own_team() * kEach;
}

struct alignas(16) TwoPoints {
  Complex first, second;
};

class Stash {
 public:
  static constexpr int kGroup = 8;  // points, of which six have a place in shared memory
  static_assert(kStashedPoints * 4 == kThreadPoints * 3);

  __device__ __forceinline__ void keep(int group, const Complex* points) {
    Chunk chunks[4];
    memcpy(chunks, points, sizeof(chunks));
    if constexpr (kFullPrecision) last_[group] = chunks[3];
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      // The last chunk's upper three bytes replace the lowest of the others.
#pragma unroll
      for (int w = 0; w < 4 && !kFullPrecision; ++w)
        chunks[c].word[w] = __byte_perm(chunks[c].word[w], chunks[3].word[w], 0x3215 + c);
      place(group, c) = chunks[c];
    }
  }

  __device__ __forceinline__ void recall(int group, Complex (&points)[kGroup]) const {
    Chunk chunks[4]{place(group, 0), place(group, 1), place(group, 2)};
#pragma unroll
    for (int w = 0; w < 4; ++w) {
      chunks[3].word[w] = kFullPrecision ? last_[group].word[w]
                                         : __byte_perm(__byte_perm(chunks[0].word[w], chunks[1].word[w], 0x0400),
                                                       chunks[2].word[w], 0x4210);
    }
    memcpy(points, chunks, sizeof(chunks));
  }

 private:
  // After the transform's own places.
  static __device__ __forceinline__ Chunk& place(int group, int chunk) {
    return team_shared<Chunk>()[(kThreadPoints / 2 + 3 * group + chunk) * kFftThreads + fft_thread()];
  }

  Chunk last_[kThreadPoints / kGroup];
};

}  // namespace shapejit
