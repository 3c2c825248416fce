// The rows of f32 that a library transforms in place: a round's sequences, and their filters.
#pragma once

#include "shapejit/common/order.cuh"
#include "shapejit/hyena_conv/sequences.cuh"

namespace shapejit {

__device__ __forceinline__ float* row_in(void* rows, const Padded& padded, u32 row) {
  return static_cast<float*>(rows) + row * padded_pitch(padded.size);
}

// A job is kPaddedPlaces places of one row. Of those, a thread takes kOwnPlaces that are kPaddedThreads apart.
inline constexpr int kOwnPlaces = kPaddedPlaces / kPaddedThreads;

// Calls visit(row, first) for this block's jobs, with the thread's first place.
template <class Visit>
__device__ __forceinline__ void for_each_stretch(u32 rows, u32 places, Visit visit) {
  const u32 along = ceil_div<u32>(places, kPaddedPlaces);
  wait_for_predecessor();
  admit_successor();
#pragma unroll 1
  for (u32 job = blockIdx.x; job < rows * along; job += gridDim.x)
    visit(job / along, job % along * kPaddedPlaces + threadIdx.x);
}

}  // namespace shapejit
