// Namespace std for device code, from libcu++, with the parts that nvcc's own headers bring in unasked.
#pragma once

#include "shapejit/standard/c.cuh"

#ifdef SHAPEJIT_LIBCUDACXX
#undef INFINITY
#undef NAN
#undef offsetof
#include <cuda/std/cmath>
#include <cuda/std/cstddef>
#include <cuda/std/limits>
#include <cuda/std/type_traits>
#include <cuda/std/utility>
#if __has_include(<cuda/std/__algorithm_>)
#include <cuda/std/__algorithm_>
#endif
#if CCCL_MAJOR_VERSION < 3  // where they are doubles, if anything
#undef INFINITY
#undef NAN
#define INFINITY __builtin_inff()
#define NAN __builtin_bit_cast(float, 0x7fc00000U)
#elif !defined(INFINITY)
#define INFINITY ::cuda::std::numeric_limits<float>::infinity()
#define NAN ::cuda::std::numeric_limits<float>::quiet_NaN()
#endif

namespace std {
using namespace ::cuda::std;

// Not every libcu++ has these.
using ::erf;
using ::erfc;
using ::erfcf;
using ::erff;
using ::fdim;
using ::fma;
using ::fmaf;
using ::fmod;
using ::fmodf;
using ::modf;
using ::remainder;

// Nor has CUDA 12's these, at least for floats.
#if CCCL_MAJOR_VERSION < 3
using ::cbrt;
using ::copysign;
using ::exp2;
using ::expm1;
using ::fabs;
using ::floor;
using ::fmax;
using ::fmin;
using ::frexp;
using ::ldexp;
using ::lgamma;
using ::llrint;
using ::llround;
using ::log10;
using ::log1p;
using ::log2;
using ::lrint;
using ::lround;
using ::nearbyint;
using ::nextafter;
using ::rint;
using ::round;
using ::tgamma;
using ::trunc;
#endif

#if !__has_include(<cuda/std/__algorithm_>)
template <class T>
__device__ constexpr const T& min(const T& a, const T& b) {
  return b < a ? b : a;
}
template <class T>
__device__ constexpr const T& max(const T& a, const T& b) {
  return a < b ? b : a;
}
#endif
}  // namespace std

namespace shapejit_std {
using ::cuda::std::conditional;
using ::cuda::std::conditional_t;
using ::cuda::std::enable_if;
using ::cuda::std::enable_if_t;
using ::cuda::std::is_floating_point;
using ::cuda::std::is_integral;
using ::cuda::std::is_same;
using ::cuda::std::is_same_v;
using ::cuda::std::make_pair;
using ::cuda::std::numeric_limits;
using ::cuda::std::pair;
using ::cuda::std::swap;
}  // namespace shapejit_std
#else
// Without libcu++, std has the commonest of the functions that NVRTC has built in.
namespace std {
using ::abs;
using ::ceil;
using ::cos;
using ::erf;
using ::exp;
using ::fabs;
using ::floor;
using ::fma;
using ::fmax;
using ::fmin;
using ::isfinite;
using ::isinf;
using ::isnan;
using ::log;
using ::max;
using ::min;
using ::pow;
using ::round;
using ::sin;
using ::sqrt;
using ::tanh;
}  // namespace std
#endif
