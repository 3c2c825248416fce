// CUDA's math functions, over the C library's. Its header is left out, since it takes names that kernels use, and
// the overloads are templates, so that they give way to <math.h>'s if a template includes that.
#pragma once

#include "shapejit/common/emulator/cuda.hpp"
#include "shapejit/common/signature.cuh"

#define INFINITY (__builtin_inff())
#define NAN (__builtin_nanf(""))

namespace shapejit::emulator {

template <class T>
concept Float = signature::one_of<T, float>;
template <class T>
concept Real = signature::one_of<T, float, double>;
template <class T>
concept Integer = signature::class_of<T> == signature::kInteger;

}  // namespace shapejit::emulator

// The parameters are written in terms of `F`, the floating type.
#define SHAPEJIT_OVERLOAD(name, parameters, arguments) \
  template <shapejit::emulator::Float F>               \
  auto name parameters {                               \
    return name##f arguments;                          \
  }
#define SHAPEJIT_UNARY_TO(name, Double, Single) \
  extern "C" Double name(double) noexcept;      \
  extern "C" Single name##f(float) noexcept;    \
  SHAPEJIT_OVERLOAD(name, (F x), (x))
#define SHAPEJIT_UNARY(name) SHAPEJIT_UNARY_TO(name, double, float)
#define SHAPEJIT_WITH(name, Second)                 \
  extern "C" double name(double, Second) noexcept;  \
  extern "C" float name##f(float, Second) noexcept; \
  SHAPEJIT_OVERLOAD(name, (F x, Second y), (x, y))
#define SHAPEJIT_BINARY(name)                      \
  extern "C" double name(double, double) noexcept; \
  extern "C" float name##f(float, float) noexcept; \
  SHAPEJIT_OVERLOAD(name, (F x, F y), (x, y))

// clang-format off
SHAPEJIT_UNARY(acos) SHAPEJIT_UNARY(acosh) SHAPEJIT_UNARY(asin) SHAPEJIT_UNARY(asinh) SHAPEJIT_UNARY(atan)
SHAPEJIT_UNARY(atanh) SHAPEJIT_UNARY(cbrt) SHAPEJIT_UNARY(ceil) SHAPEJIT_UNARY(cos) SHAPEJIT_UNARY(cosh)
SHAPEJIT_UNARY(erf) SHAPEJIT_UNARY(erfc) SHAPEJIT_UNARY(exp) SHAPEJIT_UNARY(exp10) SHAPEJIT_UNARY(exp2)
SHAPEJIT_UNARY(expm1) SHAPEJIT_UNARY(fabs) SHAPEJIT_UNARY(floor) SHAPEJIT_UNARY(j0) SHAPEJIT_UNARY(j1)
SHAPEJIT_UNARY(lgamma) SHAPEJIT_UNARY(log) SHAPEJIT_UNARY(log10) SHAPEJIT_UNARY(log1p) SHAPEJIT_UNARY(log2)
SHAPEJIT_UNARY(logb) SHAPEJIT_UNARY(nearbyint) SHAPEJIT_UNARY(rint) SHAPEJIT_UNARY(round) SHAPEJIT_UNARY(sin)
SHAPEJIT_UNARY(sinh) SHAPEJIT_UNARY(sqrt) SHAPEJIT_UNARY(tan) SHAPEJIT_UNARY(tanh) SHAPEJIT_UNARY(tgamma)
SHAPEJIT_UNARY(trunc) SHAPEJIT_UNARY(y0) SHAPEJIT_UNARY(y1)
SHAPEJIT_UNARY_TO(ilogb, int, int) SHAPEJIT_UNARY_TO(lrint, long, long) SHAPEJIT_UNARY_TO(lround, long, long)
SHAPEJIT_UNARY_TO(llrint, long long, long long) SHAPEJIT_UNARY_TO(llround, long long, long long)
SHAPEJIT_WITH(frexp, int*) SHAPEJIT_WITH(ldexp, int) SHAPEJIT_WITH(scalbn, int) SHAPEJIT_WITH(scalbln, long)
SHAPEJIT_BINARY(atan2) SHAPEJIT_BINARY(copysign) SHAPEJIT_BINARY(fdim) SHAPEJIT_BINARY(fmax) SHAPEJIT_BINARY(fmin)
SHAPEJIT_BINARY(fmod) SHAPEJIT_BINARY(hypot) SHAPEJIT_BINARY(nextafter) SHAPEJIT_BINARY(pow) SHAPEJIT_BINARY(remainder)

extern "C" {
double fma(double, double, double) noexcept, modf(double, double*) noexcept, remquo(double, double, int*) noexcept;
double jn(int, double) noexcept, yn(int, double) noexcept, nan(const char*) noexcept;
float modff(float, float*) noexcept, remquof(float, float, int*) noexcept;
float jnf(int, float) noexcept, ynf(int, float) noexcept, nanf(const char*) noexcept;
void sincos(double, double*, double*) noexcept;
int abs(int) noexcept;
long labs(long) noexcept;
long long llabs(long long) noexcept;
}
SHAPEJIT_OVERLOAD(fma, (F x, F y, F z), (x, y, z))
SHAPEJIT_OVERLOAD(modf, (F x, F* whole), (x, whole))
SHAPEJIT_OVERLOAD(remquo, (F x, F y, int* quotient), (x, y, quotient))
SHAPEJIT_OVERLOAD(jn, (int n, F x), (n, x))
SHAPEJIT_OVERLOAD(yn, (int n, F x), (n, x))
SHAPEJIT_OVERLOAD(sincos, (F x, F* sine, F* cosine), (x, sine, cosine))
SHAPEJIT_OVERLOAD(sincospi, (F x, F* sine, F* cosine), (x, sine, cosine))
SHAPEJIT_OVERLOAD(rsqrt, (F x), (x))

template <shapejit::emulator::Integer I> float pow(float x, I n) { return powf(x, static_cast<float>(n)); }
template <shapejit::emulator::Real F> F abs(F x) { return fabs(x); }
template <class T> requires shapejit::signature::one_of<T, long, long long> T abs(T x) { return llabs(x); }
template <shapejit::emulator::Real F> bool isnan(F x) { return __builtin_isnan(x); }
template <shapejit::emulator::Real F> bool isinf(F x) { return __builtin_isinf(x); }
template <shapejit::emulator::Real F> bool isfinite(F x) { return __builtin_isfinite(x); }
template <shapejit::emulator::Real F> bool signbit(F x) { return __builtin_signbit(x); }
// clang-format on

namespace shapejit::emulator {

inline constexpr double kRootOfPi = 1.77245385090551602730, kRootOfTwo = 1.41421356237309504880;

// exp(x * x) * erfc(x). Where erfc would underflow, its continued fraction serves.
inline double scaled_erfc(double x) {
  const double square = x * x;
  if (x < 10) return square > 800 ? INFINITY : exp(square) * (1 + fma(x, x, -square)) * erfc(x);
  double fraction = x;
  for (int term = 24; term > 0; --term) fraction = x + term / 2.0 / fraction;
  return 1 / (kRootOfPi * fraction);
}

// Newton's method, on the logarithm for the tail, where that is nearly a parabola. `tail` is 1 - `share`, exactly.
inline double inverse_erf(double share, double tail) {
  if (!(tail > 0)) return tail == 0 ? INFINITY : NAN;
  double x = share < 0.5 ? share : sqrt(-log(tail));
  for (int step = 0; step < 8; ++step) {
    x += kRootOfPi / 2 *
         (share < 0.5 ? (share - erf(x)) * exp(x * x) : (log(scaled_erfc(x)) - x * x - log(tail)) * scaled_erfc(x));
  }
  return x;
}

// The power series of a modified Bessel function, whose terms share a sign.
inline double bessel_i(int order, double x) {
  double term = order == 0 ? 1 : x / 2, sum = term;
  for (int k = 1; fabs(term) > fabs(sum) * 0x1p-60; ++k) sum += term *= x * x / (4.0 * k * (k + order));
  return sum;
}

template <class F>
double length_of(int count, const F* values) {
  double length = 0;
  for (int i = 0; i < count; ++i) length = hypot(length, static_cast<double>(values[i]));
  return length;
}

inline double sine_or_cosine_pi(int which, double x) {
  double both[2];
  sincospi(x, both, both + 1);
  return both[which];
}

}  // namespace shapejit::emulator

// Those that the C library lacks, or has only in recent releases. Each is worked out in double.
#define SHAPEJIT_DERIVED(name, result)                                                                           \
  extern "C" inline double name(double x) noexcept {                                                             \
    using namespace shapejit::emulator;                                                                          \
    return result;                                                                                               \
  }                                                                                                              \
  extern "C" inline float name##f(float x) noexcept { return static_cast<float>(name(static_cast<double>(x))); } \
  SHAPEJIT_OVERLOAD(name, (F x), (x))
SHAPEJIT_DERIVED(rcbrt, 1 / cbrt(x))
SHAPEJIT_DERIVED(sinpi, sine_or_cosine_pi(0, x))
SHAPEJIT_DERIVED(cospi, sine_or_cosine_pi(1, x))
SHAPEJIT_DERIVED(erfcx, scaled_erfc(x))
SHAPEJIT_DERIVED(erfinv, copysign(inverse_erf(fabs(x), 1 - fabs(x)), x))
SHAPEJIT_DERIVED(erfcinv, x > 1 ? -inverse_erf(x - 1, 2 - x) : inverse_erf(1 - x, x))
SHAPEJIT_DERIVED(normcdf, erfc(-x / kRootOfTwo) / 2)
SHAPEJIT_DERIVED(normcdfinv, 0 - erfcinv(2 * x) * kRootOfTwo)
SHAPEJIT_DERIVED(cyl_bessel_i0, bessel_i(0, x))
SHAPEJIT_DERIVED(cyl_bessel_i1, bessel_i(1, x))
extern "C" inline double rsqrt(double x) noexcept { return 1 / sqrt(x); }

#define SHAPEJIT_LENGTHS(F, f)                                                                               \
  inline F norm##f(int count, const F* values) { return shapejit::emulator::length_of(count, values); }      \
  inline F rnorm##f(int count, const F* values) { return 1 / shapejit::emulator::length_of(count, values); } \
  inline F norm4d##f(F x, F y, F z, F w) {                                                                   \
    const F all[]{x, y, z, w};                                                                               \
    return norm##f(4, all);                                                                                  \
  }                                                                                                          \
  inline F rnorm4d##f(F x, F y, F z, F w) {                                                                  \
    const F all[]{x, y, z, w};                                                                               \
    return rnorm##f(4, all);                                                                                 \
  }                                                                                                          \
  inline F norm3d##f(F x, F y, F z) { return norm4d##f(x, y, z, 0); }                                        \
  inline F rnorm3d##f(F x, F y, F z) { return rnorm4d##f(x, y, z, 0); }                                      \
  inline F rhypot##f(F x, F y) { return rnorm4d##f(x, y, 0, 0); }                                            \
  inline F fdivide##f(F x, F y) { return x / y; }
SHAPEJIT_LENGTHS(double, )
SHAPEJIT_LENGTHS(float, f)

// The fast intrinsics are as exact here as their slow namesakes, but keep their special cases.
#define SHAPEJIT_FAST(name) \
  extern "C" inline float __##name(float x) noexcept { return name(x); }
// clang-format off
SHAPEJIT_FAST(expf) SHAPEJIT_FAST(exp10f) SHAPEJIT_FAST(logf) SHAPEJIT_FAST(log2f) SHAPEJIT_FAST(log10f)
SHAPEJIT_FAST(sinf) SHAPEJIT_FAST(cosf) SHAPEJIT_FAST(tanf) SHAPEJIT_FAST(tanhf)
extern "C" inline float __powf(float x, float y) noexcept { return static_cast<float>(exp2(y * log2(double{x}))); }
// clang-format on
inline float __fdividef(float x, float y) { return fabsf(y) > 0x1p126F ? x * copysignf(0, y) : x / y; }
inline float __saturatef(float x) { return x > 0 ? fminf(x, 1) : 0; }
inline float __frsqrt_rn(float x) { return static_cast<float>(rsqrt(double{x})); }

#define SHAPEJIT_CLASSES(F, f)                                                       \
  extern "C" inline int __isnan##f(F x) noexcept { return __builtin_isnan(x); }      \
  extern "C" inline int __isinf##f(F x) noexcept { return __builtin_isinf(x) != 0; } \
  extern "C" inline int __finite##f(F x) noexcept { return __builtin_isfinite(x); }  \
  extern "C" inline int __signbit##f(F x) noexcept { return __builtin_signbit(x) != 0; }
SHAPEJIT_CLASSES(double, )
SHAPEJIT_CLASSES(float, f)

#undef SHAPEJIT_BINARY
#undef SHAPEJIT_CLASSES
#undef SHAPEJIT_DERIVED
#undef SHAPEJIT_FAST
#undef SHAPEJIT_LENGTHS
#undef SHAPEJIT_OVERLOAD
#undef SHAPEJIT_UNARY
#undef SHAPEJIT_UNARY_TO
#undef SHAPEJIT_WITH
