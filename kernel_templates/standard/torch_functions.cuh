// The functions that device code commonly takes from PyTorch's headers of shuffles and atomics.
#pragma once

#include "shapejit/standard/torch.cuh"

#define SHAPEJIT_SHUFFLE(name, builtin)                                                               \
  template <class T>                                                                                  \
  __device__ __forceinline__ T name(T value, int lane, int width = 32, unsigned mask = 0xffffffffU) { \
    return builtin(mask, value, lane, width);                                                         \
  }
SHAPEJIT_SHUFFLE(WARP_SHFL, __shfl_sync)
SHAPEJIT_SHUFFLE(WARP_SHFL_XOR, __shfl_xor_sync)
SHAPEJIT_SHUFFLE(WARP_SHFL_UP, __shfl_up_sync)
SHAPEJIT_SHUFFLE(WARP_SHFL_DOWN, __shfl_down_sync)
#undef SHAPEJIT_SHUFFLE

template <class T, class Value>
__device__ __forceinline__ T gpuAtomicAdd(T* address, Value value) {
  return atomicAdd(address, static_cast<T>(value));
}
