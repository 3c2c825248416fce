// The conversions, and the arithmetic whose name says how it rounds.
#pragma once

#include <fenv.h>

#include "shapejit/common/emulator/library/math.hpp"

namespace shapejit::emulator {

// The volatile copies keep the compiler from moving the work out of the rounding mode, or doing it beforehand.
template <class Result, class T>
Result rounded(int mode, Result (*work)(T, T, T), T a, T b = 0, T c = 0) {
  const volatile T operands[]{a, b, c};
  if (mode != FE_TONEAREST) fesetround(mode);
  const volatile Result result = work(operands[0], operands[1], operands[2]);
  if (mode != FE_TONEAREST) fesetround(FE_TONEAREST);
  return result;
}

inline double whole(int mode, double x) {
  return mode == FE_TONEAREST ? rint(x) : mode == FE_TOWARDZERO ? trunc(x) : mode == FE_UPWARD ? ceil(x) : floor(x);
}

// A GPU's conversions saturate. NaN gives zero, or only the top bit where either side has 64 bits.
template <class Int, class F>
Int to_integer(int mode, F x) {
  constexpr Int kTop = Int(1ULL << (8 * sizeof(Int) - 1)), kLeast = kTop < 0 ? kTop : 0, kMost = Int(~kLeast);
  if (x != x) return sizeof(Int) == 8 || sizeof(F) == 8 ? kTop : 0;
  const double value = whole(mode, x);
  return value <= double(kLeast) ? kLeast : value >= double(kMost) ? kMost : Int(value);
}

// By way of a type that holds every source exactly, so that there is one rounding.
template <class F>
F to_floating(int mode, long double x) {
  return rounded<F, long double>(mode, [](long double a, long double, long double) { return F(a); }, x);
}

}  // namespace shapejit::emulator

#define SHAPEJIT_EACH_ROUNDING(define, name, ...)                                            \
  define(name##_rn, FE_TONEAREST, __VA_ARGS__) define(name##_rz, FE_TOWARDZERO, __VA_ARGS__) \
      define(name##_ru, FE_UPWARD, __VA_ARGS__) define(name##_rd, FE_DOWNWARD, __VA_ARGS__)

// Templates, so that only those in use are compiled.
#define SHAPEJIT_ARITHMETIC(name, mode, F, result, parameters, ...)                                         \
  template <class T = F>                                                                                    \
  F name parameters {                                                                                       \
    return shapejit::emulator::rounded<T, T>(mode, [](T x, T y, T z) -> T { return result; }, __VA_ARGS__); \
  }
#define SHAPEJIT_OPERATIONS(F, f, fused)                                                \
  SHAPEJIT_EACH_ROUNDING(SHAPEJIT_ARITHMETIC, __##f##add, F, x + y, (F a, F b), a, b)   \
  SHAPEJIT_EACH_ROUNDING(SHAPEJIT_ARITHMETIC, __##f##sub, F, x - y, (F a, F b), a, b)   \
  SHAPEJIT_EACH_ROUNDING(SHAPEJIT_ARITHMETIC, __##f##mul, F, (x * y), (F a, F b), a, b) \
  SHAPEJIT_EACH_ROUNDING(SHAPEJIT_ARITHMETIC, __##f##div, F, x / y, (F a, F b), a, b)   \
  SHAPEJIT_EACH_ROUNDING(SHAPEJIT_ARITHMETIC, __##f##rcp, F, 1 / x, (F a), a)           \
  SHAPEJIT_EACH_ROUNDING(SHAPEJIT_ARITHMETIC, __##f##sqrt, F, sqrt(x), (F a), a)        \
  SHAPEJIT_EACH_ROUNDING(SHAPEJIT_ARITHMETIC, fused, F, fma(x, y, z), (F a, F b, F c), a, b, c)
SHAPEJIT_OPERATIONS(float, f, __fmaf)
SHAPEJIT_OPERATIONS(double, d, __fma)
SHAPEJIT_EACH_ROUNDING(SHAPEJIT_ARITHMETIC, __fmaf_ieee, float, fma(x, y, z), (float a, float b, float c), a, b, c)

#define SHAPEJIT_CONVERSION(name, mode, how, From, To) \
  template <class T = To>                              \
  To name(From x) {                                    \
    return shapejit::emulator::how<T>(mode, x);        \
  }
#define SHAPEJIT_CONVERSIONS(F, Int, name)                                        \
  SHAPEJIT_EACH_ROUNDING(SHAPEJIT_CONVERSION, __##F##2##name, to_integer, F, Int) \
  SHAPEJIT_EACH_ROUNDING(SHAPEJIT_CONVERSION, __##name##2##F, to_floating, Int, F)
SHAPEJIT_CONVERSIONS(float, int, int)
SHAPEJIT_CONVERSIONS(float, unsigned, uint)
SHAPEJIT_CONVERSIONS(float, long long, ll)
SHAPEJIT_CONVERSIONS(float, unsigned long long, ull)
SHAPEJIT_CONVERSIONS(double, int, int)
SHAPEJIT_CONVERSIONS(double, unsigned, uint)
SHAPEJIT_CONVERSIONS(double, long long, ll)
SHAPEJIT_CONVERSIONS(double, unsigned long long, ull)
SHAPEJIT_EACH_ROUNDING(SHAPEJIT_CONVERSION, __double2float, to_floating, double, float)
#undef SHAPEJIT_ARITHMETIC
#undef SHAPEJIT_CONVERSION
#undef SHAPEJIT_CONVERSIONS
#undef SHAPEJIT_OPERATIONS

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline int __double2hiint(double x) { return static_cast<int>(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return static_cast<int>(__double_as_longlong(x)); }
inline double __hiloint2double(int high, int low) {
  return __longlong_as_double(static_cast<long long>(high) << 32 | static_cast<unsigned>(low));
}
