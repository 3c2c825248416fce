// Element types and their conversions, without any toolkit header.
#pragma once

#include "shapejit/common/abi.cuh"

namespace shapejit {

using abi::i64;
using abi::u32;
using abi::u64;

template <class To, class From>
__device__ __forceinline__ To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

struct bf16 {
  unsigned short bits;

  bf16() = default;
  __device__ __forceinline__ explicit bf16(float value) {
#ifdef SHAPEJIT_EMULATOR
    bits = emulator::to_bf16(value);
#else
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#endif
  }
  __device__ __forceinline__ explicit operator float() const { return bit_cast<float>(u32{bits} << 16); }
};

struct f16 {
  unsigned short bits;

  f16() = default;
  __device__ __forceinline__ explicit f16(float value) {
#ifdef SHAPEJIT_EMULATOR
    bits = emulator::to_f16(value);
#else
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#endif
  }
  __device__ __forceinline__ explicit operator float() const {
#ifdef SHAPEJIT_EMULATOR
    return emulator::from_f16(bits);
#else
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#endif
  }
};

template <class A, class B>
inline constexpr bool same_type = false;
template <class A>
inline constexpr bool same_type<A, A> = true;

template <bool First, class A, class B>
struct Choose {
  using type = A;
};
template <class A, class B>
struct Choose<false, A, B> {
  using type = B;
};

// An integer as wide as an element of 32 or 16 bits.
template <class T>
using BitsOf = typename Choose<sizeof(T) == 4, u32, unsigned short>::type;

// From a list of f32, bf16 or f16.
__device__ __forceinline__ float float_at(const void* list, i64 index, abi::Element element) {
  if (element == abi::Element::f32) return static_cast<const float*>(list)[index];
  const unsigned short bits = static_cast<const unsigned short*>(list)[index];
  return element == abi::Element::bf16 ? float(bit_cast<bf16>(bits)) : float(bit_cast<f16>(bits));
}

template <class Int>
__device__ __forceinline__ constexpr Int ceil_div(Int a, Int b) {
  return (a + b - 1) / b;
}

template <class Int>
__device__ __forceinline__ constexpr Int least(Int a, Int b) {
  return a < b ? a : b;
}

template <class Int>
__device__ __forceinline__ constexpr Int larger(Int a, Int b) {
  return a < b ? b : a;
}

// A size that the plan fixed, or else the one that came with the launch.
template <i64 Fixed>
__device__ __forceinline__ constexpr i64 extent(i64 at_launch) {
  return Fixed == abi::kDynamic ? at_launch : Fixed;
}

__device__ __forceinline__ float not_a_number() { return bit_cast<float>(0x7fc00000U); }

}  // namespace shapejit
