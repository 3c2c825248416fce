// Zeroes the chains of a scan. Bound by latency.
#include "shapejit/common/order.cuh"

using namespace shapejit;

__global__ void clear(u64* words, const i64 count) {
  wait_for_predecessor();
  admit_successor();
  if (const i64 i = i64{blockIdx.x} * blockDim.x + threadIdx.x; i < count) words[i] = 0;
}
