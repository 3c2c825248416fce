// Adds up partial sums of the parameters' gradients in f32, in an order that depends only on the sizes, and converts
// them. Bound by latency, or for long filters by memory bandwidth.
#include "shapejit/common/order.cuh"
#include "shapejit/hyena_conv_backward/parameters.cuh"

using namespace shapejit;
using namespace shapejit::backward;

__global__ void __launch_bounds__(kSumThreads) total(const __grid_constant__ Sums sums) {
  __shared__ float slices[kSumThreads];
  const i64 of_taps = jobs_of(sums.list[0]);
  wait_for_predecessor();
  admit_successor();
#pragma unroll 1
  for (i64 job = blockIdx.x; job < sums.jobs; job += gridDim.x) {
    const Sum& sum = sums.list[job < of_taps ? 0 : 1];
    const u32 outputs = kSumThreads >> sum.slice_bits;
    const i64 number = (job < of_taps ? job : job - of_taps) * outputs + (threadIdx.x & (outputs - 1));
    const i64 row = number / sum.columns, column = number % sum.columns;
    float value = 0;
    if (number >= sum.begin && number < sum.end && column < sum.summed_columns) {
      const i64 first = sum.origin + index_in(sum.from, row, column);
#pragma unroll 4
      for (u32 term = threadIdx.x / outputs; term < sum.terms; term += 1U << sum.slice_bits)
        value += value_in(sum.from, first + term * sum.term_stride);
    }
#pragma unroll 1
    for (u32 half = kSumThreads / 2; half >= outputs; half /= 2) {
      __syncthreads();
      slices[threadIdx.x] = value;
      __syncthreads();
      if (threadIdx.x < half) value += slices[threadIdx.x + half];
    }
    if (threadIdx.x < outputs && number < sum.count) set_in(sum.to, index_in(sum.to, row, column), value);
  }
}
