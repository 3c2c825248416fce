// CUDA's integer intrinsics, with those that work on the halves or the bytes of a word.
#pragma once

#include "shapejit/common/emulator/library/vectors.hpp"

inline int __clzll(long long bits) { return bits == 0 ? 64 : __builtin_clzll(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
inline unsigned long long __brevll(unsigned long long bits) {
  return 0x100000000ULL * __brev(bits) | __brev(bits >> 32);
}

inline int __mulhi(int a, int b) { return 1LL * a * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ULL * a * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return static_cast<__int128>(a) * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned __int128>(a) * b >> 64;
}
inline int __mul24(int a, int b) { return 1LL * (a << 8 >> 8) * (b << 8 >> 8); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }

inline int __hadd(int a, int b) { return (0LL + a + b) >> 1; }
inline int __rhadd(int a, int b) { return (1LL + a + b) >> 1; }
inline unsigned __uhadd(unsigned a, unsigned b) { return (0ULL + a + b) >> 1; }
inline unsigned __urhadd(unsigned a, unsigned b) { return (1ULL + a + b) >> 1; }
inline unsigned __sad(int a, int b, unsigned sum) { return sum + max(a, b) - min(a, b); }
inline unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + max(a, b) - min(a, b); }

inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }
inline long long llmin(long long a, long long b) { return min(a, b); }
inline long long llmax(long long a, long long b) { return max(a, b); }
inline unsigned long long ullmin(unsigned long long a, unsigned long long b) { return min(a, b); }
inline unsigned long long ullmax(unsigned long long a, unsigned long long b) { return max(a, b); }

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return (0x100000000ULL * high | low) << min(shift, 32U) >> 32;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
  return (0x100000000ULL * high | low) >> min(shift, 32U);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_lc(low, high, shift % 32);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_rc(low, high, shift % 32);
}

// The position of the `offset`th set bit from `base` on, upwards or downwards.
inline unsigned __fns(unsigned mask, unsigned base, int offset) {
  if (offset == 0) return (mask >> base & 1) != 0 ? base : ~0U;
  const int step = offset > 0 ? 1 : -1;
  for (; base < 32; base += step) {
    if ((mask >> base & 1) != 0 && (offset -= step) == 0) return base;
  }
  return ~0U;
}

namespace shapejit::emulator {

template <class Part>
long long part_of(unsigned word, unsigned index) {
  return static_cast<Part>(word >> 8 * sizeof(Part) * index);
}

template <class Part>
long long saturated(long long value) {
  constexpr long long kValues = 1LL << 8 * sizeof(Part), kLeast = Part(-1) < 0 ? -kValues / 2 : 0;
  return min(max(value, kLeast), kLeast + kValues - 1);
}

template <class Part, class Work>
unsigned on_each_part(unsigned a, unsigned b, unsigned c, Work work) {
  unsigned result = 0;
  for (unsigned i = 0; i < 4 / sizeof(Part); ++i) {
    const unsigned long long value = work(part_of<Part>(a, i), part_of<Part>(b, i), part_of<Part>(c, i));
    result |= value % (1ULL << 8 * sizeof(Part)) << 8 * sizeof(Part) * i;
  }
  return result;
}

template <class Left, class Right>
unsigned dot_of_parts(unsigned a, unsigned b, unsigned sum) {
  for (unsigned i = 0; i < 4 / sizeof(Left); ++i) sum += part_of<Left>(a, i) * part_of<Right>(b, i);
  return sum;
}

}  // namespace shapejit::emulator

#define SHAPEJIT_DOT(name, Int, Left, Right, Lefts, Rights, shift)                                                     \
  inline Int name(Int a, Int b, Int sum) { return shapejit::emulator::dot_of_parts<Left, Right>(a, b >> shift, sum); } \
  inline Int name(Lefts a, Rights b, Int sum) {                                                                        \
    return name(__builtin_bit_cast(Int, a), __builtin_bit_cast(Int, b), sum);                                          \
  }
SHAPEJIT_DOT(__dp4a, int, signed char, signed char, char4, char4, 0)
SHAPEJIT_DOT(__dp4a, unsigned, unsigned char, unsigned char, uchar4, uchar4, 0)
SHAPEJIT_DOT(__dp2a_lo, int, short, signed char, short2, char4, 0)
SHAPEJIT_DOT(__dp2a_lo, unsigned, unsigned short, unsigned char, ushort2, uchar4, 0)
SHAPEJIT_DOT(__dp2a_hi, int, short, signed char, short2, char4, 16)
SHAPEJIT_DOT(__dp2a_hi, unsigned, unsigned short, unsigned char, ushort2, uchar4, 16)

// `result` is in terms of the parts x, y and z, of the type P. Templates, so that only those in use are compiled.
#define SHAPEJIT_PARTS(name, Word, Part, result)                                                   \
  template <class P = Part>                                                                        \
  Word name(Word a, Word b = 0, Word c = 0) {                                                      \
    using namespace shapejit::emulator;                                                            \
    return on_each_part<P>(a, b, c, [](long long x, long long y, long long z) { return result; }); \
  }
#define SHAPEJIT_SIMD(name, sign, result) \
  SHAPEJIT_PARTS(name##2, unsigned, sign short, result) SHAPEJIT_PARTS(name##4, unsigned, sign char, result)
#define SHAPEJIT_EITHER_SIGN(name, result) \
  SHAPEJIT_SIMD(name##s, signed, result) SHAPEJIT_SIMD(name##u, unsigned, result)
#define SHAPEJIT_ORDER(name, is) \
  SHAPEJIT_EITHER_SIGN(__vcmp##name, -(x is y)) SHAPEJIT_EITHER_SIGN(__vset##name, x is y)
#define SHAPEJIT_EXTREME(name, result)                           \
  SHAPEJIT_PARTS(name##_s32, int, int, result)                   \
  SHAPEJIT_PARTS(name##_u32, unsigned, unsigned, result)         \
  SHAPEJIT_PARTS(name##_s16x2, unsigned, short, result)          \
  SHAPEJIT_PARTS(name##_u16x2, unsigned, unsigned short, result) \
  SHAPEJIT_PARTS(name##_s32_relu, int, int, max(result, 0))      \
  SHAPEJIT_PARTS(name##_s16x2_relu, unsigned, short, max(result, 0))
// clang-format off
SHAPEJIT_SIMD(__vabs, signed, max(x, -x))
SHAPEJIT_SIMD(__vabsss, signed, saturated<P>(max(x, -x)))
SHAPEJIT_SIMD(__vneg, signed, -x)
SHAPEJIT_SIMD(__vnegss, signed, saturated<P>(-x))
SHAPEJIT_SIMD(__vadd, signed, x + y)
SHAPEJIT_SIMD(__vaddss, signed, saturated<P>(x + y))
SHAPEJIT_SIMD(__vaddus, unsigned, saturated<P>(x + y))
SHAPEJIT_SIMD(__vsub, signed, x - y)
SHAPEJIT_SIMD(__vsubss, signed, saturated<P>(x - y))
SHAPEJIT_SIMD(__vsubus, unsigned, saturated<P>(x - y))
SHAPEJIT_SIMD(__vhaddu, unsigned, (x + y) >> 1)
SHAPEJIT_SIMD(__vcmpeq, signed, -(x == y))
SHAPEJIT_SIMD(__vcmpne, signed, -(x != y))
SHAPEJIT_SIMD(__vseteq, signed, x == y)
SHAPEJIT_SIMD(__vsetne, signed, x != y)
SHAPEJIT_EITHER_SIGN(__vavg, (x + y + (x + y >= 0)) >> 1)
SHAPEJIT_EITHER_SIGN(__vabsdiff, max(x - y, y - x))
SHAPEJIT_EITHER_SIGN(__vmax, max(x, y))
SHAPEJIT_EITHER_SIGN(__vmin, min(x, y))
SHAPEJIT_ORDER(ge, >=) SHAPEJIT_ORDER(gt, >) SHAPEJIT_ORDER(le, <=) SHAPEJIT_ORDER(lt, <)
SHAPEJIT_EXTREME(__vimax, max(x, y))
SHAPEJIT_EXTREME(__vimin, min(x, y))
SHAPEJIT_EXTREME(__vimax3, max(max(x, y), z))
SHAPEJIT_EXTREME(__vimin3, min(min(x, y), z))
SHAPEJIT_EXTREME(__viaddmax, max(P(x + y), z))
SHAPEJIT_EXTREME(__viaddmin, min(P(x + y), z))
template <class U = unsigned> U __vsads2(unsigned a, unsigned b) { return __dp2a_lo(U(__vabsdiffs2(a, b)), 0x101U, 0U); }
template <class U = unsigned> U __vsadu2(unsigned a, unsigned b) { return __dp2a_lo(U(__vabsdiffu2(a, b)), 0x101U, 0U); }
template <class U = unsigned> U __vsads4(unsigned a, unsigned b) { return __dp4a(U(__vabsdiffs4(a, b)), ~0U / 255, 0U); }
template <class U = unsigned> U __vsadu4(unsigned a, unsigned b) { return __dp4a(U(__vabsdiffu4(a, b)), ~0U / 255, 0U); }
// clang-format on

// The extreme, and for each part whether it is the first operand's.
#define SHAPEJIT_CHOICE(name, is, Int, sign)                                                           \
  inline Int __vib##name##_##sign##32(Int a, Int b, bool* first) { return (*first = a is b) ? a : b; } \
  template <class U = unsigned>                                                                        \
  U __vib##name##_##sign##16x2(unsigned a, unsigned b, bool* high, bool* low) {                        \
    const U result = __v##name##sign##2(U(a), b);                                                      \
    *high = (result ^ a) >> 16 == 0;                                                                   \
    *low = (result ^ a) << 16 == 0;                                                                    \
    return result;                                                                                     \
  }
SHAPEJIT_CHOICE(max, >=, int, s)
SHAPEJIT_CHOICE(max, >=, unsigned, u)
SHAPEJIT_CHOICE(min, <=, int, s)
SHAPEJIT_CHOICE(min, <=, unsigned, u)

#undef SHAPEJIT_CHOICE
#undef SHAPEJIT_DOT
#undef SHAPEJIT_EITHER_SIGN
#undef SHAPEJIT_EXTREME
#undef SHAPEJIT_ORDER
#undef SHAPEJIT_PARTS
#undef SHAPEJIT_SIMD
