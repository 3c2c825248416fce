// Stands for <cuda_pipeline_primitives.h>. A copy is done when it is issued, so there is nothing to wait for.
#pragma once

#include "shapejit/common/emulator/cuda.hpp"

inline void __pipeline_memcpy_async(void* to, const void* from, size_t bytes, size_t zeros = 0) {
  if ((reinterpret_cast<size_t>(to) | reinterpret_cast<size_t>(from)) % bytes != 0) {
    shapejit::emulator::fail(
        shapejit::emulator::Failure::fault,
        "made a misaligned access: __pipeline_memcpy_async needs multiples of %zu bytes, but copies from %p to %p",
        bytes, from, to);
  }
  if (zeros < bytes) memcpy(to, from, bytes - zeros);
  memset(static_cast<char*>(to) + bytes - zeros, 0, zeros);
}
inline void __pipeline_commit() {}
inline void __pipeline_wait_prior(size_t /*batches*/) {}
