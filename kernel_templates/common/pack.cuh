// A few elements that move in one access, and stay packed in registers.
#pragma once

#include "shapejit/common/memory.cuh"

namespace shapejit {

// N is even.
template <class T, int N>
struct alignas(N * sizeof(T)) Pack {
  static constexpr int kWords = N * sizeof(T) / 4;

  u32 word[kWords];

  __device__ __forceinline__ float operator[](int i) const {
    if constexpr (sizeof(T) == 4) {
      return bit_cast<float>(word[i]);
    } else if constexpr (same_type<T, bf16>) {
      return bit_cast<float>(i % 2 == 0 ? word[i / 2] << 16 : word[i / 2] & 0xffff0000U);
    } else {
      return float(bit_cast<T>(static_cast<unsigned short>(word[i / 2] >> (i % 2 * 16))));
    }
  }
};

// Two floats rounded to bf16 or f16, in one word.
template <class T>
__device__ __forceinline__ u32 round_pair(float low, float high) {
#ifdef SHAPEJIT_EMULATOR
  return u32{T(high).bits} << 16 | T(low).bits;
#else
  u32 word;
  if constexpr (same_type<T, bf16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
  return word;
#endif
}

template <class T, int N>
__device__ __forceinline__ Pack<T, N> pack_of(const float (&values)[N]) {
  Pack<T, N> pack;
#pragma unroll
  for (int i = 0; i < pack.kWords; ++i) {
    if constexpr (sizeof(T) == 4) {
      pack.word[i] = bit_cast<u32>(values[i]);
    } else {
      pack.word[i] = round_pair<T>(values[2 * i], values[2 * i + 1]);
    }
  }
  return pack;
}

// Element by element, rounded to T.
template <class T, int N>
__device__ __forceinline__ Pack<T, N> operator*(const Pack<T, N>& a, const Pack<T, N>& b) {
#ifndef SHAPEJIT_EMULATOR
  if constexpr (sizeof(T) == 2) {
    constexpr u32 kMinusZeros = 0x80008000U;  // sm_80 multiplies bf16 only with an addend
    Pack<T, N> product;
#pragma unroll
    for (int i = 0; i < product.kWords; ++i) {
      if constexpr (same_type<T, bf16>) {
        asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(product.word[i]) : "r"(a.word[i]), "r"(b.word[i]), "r"(kMinusZeros));
      } else {
        asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(product.word[i]) : "r"(a.word[i]), "r"(b.word[i]));
      }
    }
    return product;
  }
#endif
  float products[N];
#pragma unroll
  for (int i = 0; i < N; ++i) products[i] = a[i] * b[i];
  return pack_of<T>(products);
}

// Elements `stride` apart, of which those from `begin` up to `end` exist. The others read as zeros and are not written.
// `Aligned` promises a stride of 1, and that every pack accessed is aligned and exists wholly or not at all.
template <class T, bool Aligned>
struct Line {
  using Bits = BitsOf<T>;

  T* data;
  i64 stride;
  int end;
  int begin = -2147483647 - 1;

  __device__ __forceinline__ bool has(int index) const { return index >= begin && index < end; }
  __device__ __forceinline__ T* at(int index) const { return data + (Aligned ? index : index * stride); }
  __device__ __forceinline__ float value(int index) const { return has(index) ? float(*at(index)) : 0; }

  template <int N, Reuse Hint = Reuse::often>
  __device__ __forceinline__ Pack<T, N> load(int first) const {
    Pack<T, N> pack{};
    if constexpr (Aligned && Hint == Reuse::never) {
      if (has(first)) pack = load_for_good(reinterpret_cast<const Pack<T, N>*>(at(first)));
    } else if constexpr (Aligned) {
      if (has(first)) pack = *reinterpret_cast<const Pack<T, N>*>(at(first));
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const u32 bits = has(first + i) ? *reinterpret_cast<const Bits*>(at(first + i)) : 0;
        pack.word[i * sizeof(T) / 4] |= bits << (i * sizeof(T) % 4 * 8);
      }
    }
    return pack;
  }

  template <Reuse Hint = Reuse::often, int N>
  __device__ __forceinline__ void store(int first, const Pack<T, N>& pack) const {
    if constexpr (Aligned && Hint != Reuse::often) {
      if (has(first)) store_whole<Hint>(reinterpret_cast<Pack<T, N>*>(at(first)), pack);
    } else if constexpr (Aligned) {
      if (has(first)) *reinterpret_cast<Pack<T, N>*>(at(first)) = pack;
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (has(first + i))
          *reinterpret_cast<Bits*>(at(first + i)) = pack.word[i * sizeof(T) / 4] >> (i * sizeof(T) % 4 * 8);
      }
    }
  }
};

}  // namespace shapejit
