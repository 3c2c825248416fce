// The functions of <cuda_fp16.h> and <cuda_bf16.h> that NVIDIA has only for the device. The types, their arithmetic and
// most conversions are NVIDIA's own, and shuffles, loads and atomics take any type. Each function is a template, so
// that it gives way in a toolkit that has it for the host.
#pragma once

#include "shapejit/common/emulator/library/rounding.hpp"

namespace shapejit::emulator {

// a * b + c, with the last bit set if any below it is, so that rounding it again is as good as rounding once.
inline double fused(double a, double b, double c) {
  const double product = a * b, sum = product + c, moved = sum - product;
  const double lost = (product - (sum - moved)) + (c - moved);
  if (!__builtin_isfinite(sum) || lost == 0 || (__double_as_longlong(sum) & 1) != 0) return sum;
  return nextafter(sum, lost * INFINITY);
}

}  // namespace shapejit::emulator

// `H` is the type, `H2` its pair, and `word` what the names of its conversions call it.
#define SHAPEJIT_NARROW_MATH(H, H2, word, name, result) \
  template <class = void>                               \
  H h##name(H a) {                                      \
    const double x = __##word##2float(a);               \
    return __double2##word(result);                     \
  }                                                     \
  template <class = void>                               \
  H2 h2##name(H2 a) {                                   \
    return H2(h##name(a.x), h##name(a.y));              \
  }

#define SHAPEJIT_NARROW_FMA(H, H2, word, suffix, result)                                                       \
  template <class = void>                                                                                      \
  H __hfma##suffix(H a, H b, H c) {                                                                            \
    const double x = shapejit::emulator::fused(__##word##2float(a), __##word##2float(b), __##word##2float(c)); \
    return __double2##word(result);                                                                            \
  }                                                                                                            \
  template <class = void>                                                                                      \
  H2 __hfma2##suffix(H2 a, H2 b, H2 c) {                                                                       \
    return H2(__hfma##suffix(a.x, b.x, c.x), __hfma##suffix(a.y, b.y, c.y));                                   \
  }

#define SHAPEJIT_NARROW_TO_INTEGER(name, mode, H, word, Int)             \
  template <class T = Int>                                               \
  Int name(H a) {                                                        \
    return shapejit::emulator::to_integer<T>(mode, __##word##2float(a)); \
  }

// Two roundings in one direction give what one would.
#define SHAPEJIT_NARROW_FROM_INTEGER(H, word, Int, name, way, mode)          \
  template <class T = float>                                                 \
  H __##name##2##word##way(Int x) {                                          \
    return __float2##word##way(shapejit::emulator::to_floating<T>(mode, x)); \
  }

#define SHAPEJIT_NARROW_CONVERSIONS(H, word, Int, name)                               \
  SHAPEJIT_EACH_ROUNDING(SHAPEJIT_NARROW_TO_INTEGER, __##word##2##name, H, word, Int) \
  SHAPEJIT_NARROW_FROM_INTEGER(H, word, Int, name, _rz, FE_TOWARDZERO)                \
  SHAPEJIT_NARROW_FROM_INTEGER(H, word, Int, name, _ru, FE_UPWARD)                    \
  SHAPEJIT_NARROW_FROM_INTEGER(H, word, Int, name, _rd, FE_DOWNWARD)

#define SHAPEJIT_NARROW_FUNCTIONS(H, H2, word)                                                           \
  SHAPEJIT_NARROW_MATH(H, H2, word, ceil, ceil(x))                                                       \
  SHAPEJIT_NARROW_MATH(H, H2, word, cos, cos(x))                                                         \
  SHAPEJIT_NARROW_MATH(H, H2, word, exp, exp(x))                                                         \
  SHAPEJIT_NARROW_MATH(H, H2, word, exp10, exp10(x))                                                     \
  SHAPEJIT_NARROW_MATH(H, H2, word, exp2, exp2(x))                                                       \
  SHAPEJIT_NARROW_MATH(H, H2, word, floor, floor(x))                                                     \
  SHAPEJIT_NARROW_MATH(H, H2, word, log, log(x))                                                         \
  SHAPEJIT_NARROW_MATH(H, H2, word, log10, log10(x))                                                     \
  SHAPEJIT_NARROW_MATH(H, H2, word, log2, log2(x))                                                       \
  SHAPEJIT_NARROW_MATH(H, H2, word, rcp, 1 / x)                                                          \
  SHAPEJIT_NARROW_MATH(H, H2, word, rint, rint(x))                                                       \
  SHAPEJIT_NARROW_MATH(H, H2, word, rsqrt, rsqrt(x))                                                     \
  SHAPEJIT_NARROW_MATH(H, H2, word, sin, sin(x))                                                         \
  SHAPEJIT_NARROW_MATH(H, H2, word, sqrt, sqrt(x))                                                       \
  SHAPEJIT_NARROW_MATH(H, H2, word, tanh, tanh(x))                                                       \
  SHAPEJIT_NARROW_MATH(H, H2, word, tanh_approx, tanh(x))                                                \
  SHAPEJIT_NARROW_MATH(H, H2, word, trunc, trunc(x))                                                     \
  SHAPEJIT_NARROW_FMA(H, H2, word, , x)                                                                  \
  SHAPEJIT_NARROW_FMA(H, H2, word, _sat, x > 0 ? fmin(x, 1.0) : 0)                                       \
  SHAPEJIT_NARROW_FMA(H, H2, word, _relu, x <= 0 ? 0 : x)                                                \
  SHAPEJIT_NARROW_CONVERSIONS(H, word, short, short)                                                     \
  SHAPEJIT_NARROW_CONVERSIONS(H, word, unsigned short, ushort)                                           \
  SHAPEJIT_NARROW_CONVERSIONS(H, word, int, int)                                                         \
  SHAPEJIT_NARROW_CONVERSIONS(H, word, unsigned, uint)                                                   \
  SHAPEJIT_NARROW_CONVERSIONS(H, word, long long, ll)                                                    \
  SHAPEJIT_NARROW_CONVERSIONS(H, word, unsigned long long, ull)                                          \
  template <class = void>                                                                                \
  H2 __hcmadd(H2 a, H2 b, H2 c) {                                                                        \
    return H2(__hfma(__hneg(a.y), b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))); \
  }
