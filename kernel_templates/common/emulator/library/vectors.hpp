// The vector types that cuda.hpp lacks, and dim3. They need no toolkit, and its headers take them for their own.
#pragma once

#include "shapejit/common/emulator/cuda.hpp"

#define __VECTOR_TYPES_H__
#define __VECTOR_FUNCTIONS_H__
#define __DEVICE_LAUNCH_PARAMETERS_H__
#define __NV_SILENCE_DEPRECATION_BEGIN
#define __NV_SILENCE_DEPRECATION_END

#define SHAPEJIT_FOUR(name, T, bytes) \
  struct alignas(bytes) name {        \
    T x, y, z, w;                     \
  };                                  \
  inline name make_##name(T x, T y, T z, T w) { return {x, y, z, w}; }
#define SHAPEJIT_ODD(name, T)                        \
  struct name##1 { T x; };                           \
  struct name##3 { T x, y, z; };                     \
  inline name##1 make_##name##1(T x) { return {x}; } \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }
#define SHAPEJIT_ALL(name, T)                                \
  SHAPEJIT_ODD(name, T)                                      \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };         \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  SHAPEJIT_FOUR(name##4, T, min(4 * sizeof(T), 16))
#define SHAPEJIT_WIDE(name, T) SHAPEJIT_ALL(name, T) SHAPEJIT_FOUR(name##4_16a, T, 16) SHAPEJIT_FOUR(name##4_32a, T, 32)
SHAPEJIT_ODD(float, float)
SHAPEJIT_ODD(int, int)
SHAPEJIT_ALL(char, signed char)
SHAPEJIT_ALL(uchar, unsigned char)
SHAPEJIT_ALL(short, short)
SHAPEJIT_ALL(ushort, unsigned short)
SHAPEJIT_WIDE(long, long)
SHAPEJIT_WIDE(ulong, unsigned long)
SHAPEJIT_WIDE(longlong, long long)
SHAPEJIT_WIDE(ulonglong, unsigned long long)
SHAPEJIT_WIDE(double, double)
#undef SHAPEJIT_ALL
#undef SHAPEJIT_FOUR
#undef SHAPEJIT_ODD
#undef SHAPEJIT_WIDE

struct uint1 {
  unsigned x;
};
using uint3 = shapejit::emulator::Index3;  // the type of threadIdx
inline uint1 make_uint1(unsigned x) { return {x}; }
inline uint3 make_uint3(unsigned x, unsigned y, unsigned z) { return {x, y, z}; }

struct dim3 {
  unsigned x, y, z;

  constexpr dim3(unsigned first = 1, unsigned second = 1, unsigned third = 1) : x(first), y(second), z(third) {}
  constexpr dim3(uint3 from) : dim3(from.x, from.y, from.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};
