// The names that device code commonly takes from PyTorch's headers.
#pragma once

#include "shapejit/common/types.cuh"
#include "shapejit/standard/numbers.cuh"

#define C10_HOST_DEVICE __host__ __device__
#define C10_DEVICE __device__
#define C10_WARP_SIZE 32
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks) __launch_bounds__(threads, blocks)
#define CUDA_KERNEL_ASSERT(condition) assert(condition)
#define CUDA_KERNEL_LOOP_TYPE(i, count, Index)                                               \
  for (long long i##_wide = 1LL * blockIdx.x * blockDim.x + threadIdx.x; i##_wide < (count); \
       i##_wide += 1LL * blockDim.x * gridDim.x)                                             \
    if (Index i = static_cast<Index>(i##_wide); true)
#ifndef CUDA_KERNEL_LOOP
#define CUDA_KERNEL_LOOP(i, count) CUDA_KERNEL_LOOP_TYPE(i, count, int)
#endif

namespace c10 {
using Half = ::shapejit::f16;
using BFloat16 = ::shapejit::bf16;
}  // namespace c10

namespace at {
using namespace ::c10;

template <class T>
using opmath_type =
    typename ::shapejit::Choose<::shapejit::same_type<T, Half> || ::shapejit::same_type<T, BFloat16>, float, T>::type;

// Integers are summed in 64 bits.
template <class T, bool OnDevice = true>
using acc_type =
    typename ::shapejit::Choose<::shapejit::same_type<opmath_type<T>, float> || ::shapejit::same_type<T, double>,
                                opmath_type<T>, long long>::type;
}  // namespace at

namespace torch {
using namespace ::at;
}
