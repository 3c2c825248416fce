// What device code uses of C's headers, beyond the functions that NVRTC has built in. nvcc supplies it unasked.
#pragma once

// With -default-device, a library's __host__ declarations are then harmless.
#undef __host__
#define __host__

// These two of libcu++'s headers compile as any standard.
#if __has_include(<cuda/std/cstdint>)
#define CCCL_IGNORE_DEPRECATED_CPP_DIALECT
#include <cuda/std/climits>
#include <cuda/std/cstdint>
#if __cplusplus >= 201703L
#define SHAPEJIT_LIBCUDACXX
#endif
#else
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
using intptr_t = int64_t;
using uintptr_t = uint64_t;
#define INT_MAX 0x7fffffff
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffffU
#endif

// Some files stop at an #error on a system that they do not know. Any sooner, CUDA 12.4's libcu++ would look for glibc.
#ifndef __linux__
#define __linux__ 1
#endif

// For cudaGridDependencySynchronize and its like.
#if __has_include(<cuda_device_runtime_api.h>) && __has_include(<crt/host_defines.h>)
#include <cuda_device_runtime_api.h>
#endif

using ushort = unsigned short;
using uint = unsigned;
using ulong = unsigned long;
using ssize_t = long;
using time_t = long long;

#define FLT_RADIX 2
#define FLT_MANT_DIG 24
#define FLT_DIG 6
#define FLT_MIN_EXP (-125)
#define FLT_MAX_EXP 128
#define FLT_MIN 1.17549435e-38F
#define FLT_MAX 3.40282347e+38F
#define FLT_EPSILON 1.19209290e-7F
#define DBL_MANT_DIG 53
#define DBL_DIG 15
#define DBL_MIN_EXP (-1021)
#define DBL_MAX_EXP 1024
#define DBL_MIN 2.2250738585072014e-308
#define DBL_MAX 1.7976931348623157e+308
#define DBL_EPSILON 2.2204460492503131e-16

#ifndef INFINITY
#define INFINITY __builtin_bit_cast(float, 0x7f800000U)
#define NAN __builtin_bit_cast(float, 0x7fc00000U)
#endif
#define HUGE_VALF INFINITY
#define HUGE_VAL static_cast<double>(INFINITY)
#define MAXFLOAT FLT_MAX

// GCC's, which nvcc takes from its host compiler.
#define __extension__
#define __builtin_inff() __builtin_bit_cast(float, 0x7f800000U)
#undef __builtin_huge_valf
#define __builtin_huge_valf() __builtin_inff()

#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

#ifndef offsetof
#define offsetof(Type, member) __INTADDR__(&static_cast<Type*>(nullptr)->member)
#endif
#define RAND_MAX 0x7fffffff

// Under nvcc, int64_t is long. Here it is long long, so these pairs of types meet.
#define SHAPEJIT_MIXED(A, B)                                              \
  __device__ inline A min(A a, B b) { return min(a, static_cast<A>(b)); } \
  __device__ inline A min(B a, A b) { return min(static_cast<A>(a), b); } \
  __device__ inline A max(A a, B b) { return max(a, static_cast<A>(b)); } \
  __device__ inline A max(B a, A b) { return max(static_cast<A>(a), b); }
SHAPEJIT_MIXED(long long, long)
SHAPEJIT_MIXED(unsigned long long, unsigned long)
#undef SHAPEJIT_MIXED

#define INT32_C(value) value
#define UINT32_C(value) value##U
#define INT64_C(value) value##LL
#define UINT64_C(value) value##ULL

namespace std {
using ::int16_t;
using ::int32_t;
using ::int64_t;
using ::int8_t;
using ::intptr_t;
using ::memcpy;
using ::memset;
using ::printf;
using ::ptrdiff_t;
using ::size_t;
using ::uint16_t;
using ::uint32_t;
using ::uint64_t;
using ::uint8_t;
using ::uintptr_t;
}  // namespace std

// What `using namespace std` becomes.
namespace shapejit_std {}
