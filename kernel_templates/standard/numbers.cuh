// The types of numbers that the headers of NVIDIA's libraries, and PyTorch's, bring in.
#pragma once

#if __has_include(<cuda_fp16.h>)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#if __has_include(<cuComplex.h>)
#include <cuComplex.h>
using cufftReal = float;
using cufftDoubleReal = double;
using cufftComplex = cuComplex;
using cufftDoubleComplex = cuDoubleComplex;
#endif
