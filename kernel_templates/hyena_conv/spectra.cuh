// How a round's spectra lie in workspace between the levels of a long transform.
//
// A point is two floats. Or, with kCompact, two 16-bit integers, and all that a warp writes at once share a power of
// two. That halves the traffic, and changes the points by about 4e-5 of their size, a fifth of f16's rounding error.
// A spectrum's scales follow its points: those on the way there, then those on the way back.
//
// Constants: kCompact.
#pragma once

#include "shapejit/common/fft.cuh"
#include "shapejit/common/reduce.cuh"
#include "shapejit/hyena_conv/abi.cuh"

namespace shapejit {

using namespace abi::hyena;

// It is kept as the float whose last 16 bits are half their range, and whose last place is the integers' unit. Adding
// that to a value rounds it into those bits.
class Scale {
 public:
  __device__ __forceinline__ explicit Scale(u32 zero) : zero_(zero) {}

  // The finest that holds all of a warp's points. If one is not finite, none will be.
  template <int N>
  static __device__ __forceinline__ Scale across_warp(const Complex (&x)[N]) {
    if (!kCompact) return Scale(0);
    constexpr u32 kNextExponent = 1 << 23, kRoomToRound = 1 << 9, kInfinity = 255 * kNextExponent;
    float largest[2] = {};
#pragma unroll
    for (const Complex& point : x) {
      largest[0] = larger_or_nan(largest[0], fabsf(point.re));
      largest[1] = larger_or_nan(largest[1], fabsf(point.im));
    }
    const u32 bits = largest_across_warp(bit_cast<u32>(larger_or_nan(largest[0], largest[1])));
    return Scale(least(bits + kRoomToRound + 9 * kNextExponent, kInfinity) / kNextExponent * kNextExponent | kMiddle);
  }

  __device__ __forceinline__ void keep(unsigned short* place) const { *place = zero_ >> 16; }

  __device__ __forceinline__ u32 shorten(Complex x) const {
    return __byte_perm(bit_cast<u32>(x.re + zero()), bit_cast<u32>(x.im + zero()), 0x5410);
  }

  __device__ __forceinline__ Complex lengthen(u32 word) const {
    return {bit_cast<float>(__byte_perm(word, zero_, 0x7610)) - zero(),
            bit_cast<float>(__byte_perm(word, zero_, 0x7632)) - zero()};
  }

  static constexpr u32 kMiddle = 0x8000;

 private:
  __device__ __forceinline__ float zero() const { return bit_cast<float>(zero_); }

  u32 zero_;
};

// N kept scales, which one thread reads together.
template <int N>
struct alignas(N < 8 ? 2 * N : 16) Scales {
  u32 word[N / 2];

  __device__ __forceinline__ Scale operator[](int i) const {
    return Scale(__byte_perm(word[i / 2], Scale::kMiddle, i % 2 == 0 ? 0x1054 : 0x3254));
  }
};

// Count neighbouring points, which move in one access.
template <int Count>
struct alignas(Count*(kCompact ? 4 : 8)) Stored {
  u32 word[Count * (kCompact ? 1 : 2)];

  __device__ __forceinline__ void load(Complex* x, Scale scale) const {
    const Stored own = *this;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if constexpr (kCompact) {
        x[i] = scale.lengthen(own.word[i]);
      } else {
        x[i] = {bit_cast<float>(own.word[2 * i]), bit_cast<float>(own.word[2 * i + 1])};
      }
    }
  }

  __device__ __forceinline__ void store(const Complex* x, Scale scale) {
    Stored own;
    if constexpr (kCompact) {
#pragma unroll
      for (int i = 0; i < Count; ++i) own.word[i] = scale.shorten(x[i]);
    } else {
      memcpy(&own, x, sizeof(own));
    }
    *this = own;
  }
};

class Spectrum {
 public:
  __device__ __forceinline__ Spectrum(const Spectra& spectra, u32 index)
      : first_(static_cast<char*>(spectra.data) + index * spectrum_bytes(spectra.bits, kCompact)),
        scales_(reinterpret_cast<unsigned short*>(points<1>(1U << spectra.bits))) {}

  template <int Count>
  __device__ __forceinline__ Stored<Count>* points(u32 first) const {
    return reinterpret_cast<Stored<Count>*>(static_cast<Stored<1>*>(first_) + first);
  }

  // On the way there, 32 columns share a scale. A thread of the middle kernel meets every sixteenth part of a row.
  __device__ __forceinline__ unsigned short* scale_there(u32 column, u32 width_bits) const {
    return kCompact ? scales_ + column % (1U << (width_bits - 4)) / 32 * 16 + (column >> (width_bits - 4)) : nullptr;
  }

  // On the way back, a row has one for each warp of the middle kernel, which holds 64 columns of each such part.
  __device__ __forceinline__ unsigned short* scale_back(u32 column, u32 width_bits, u32 row, u32 row_bits) const {
    return kCompact ? scales_ + kScaleBytes / 4 + (column % (1U << (width_bits - 4)) / 64 << row_bits) + row : nullptr;
  }

 private:
  void* first_;
  unsigned short* scales_;
};

template <int N>
__device__ __forceinline__ Scales<N> scales_from(const unsigned short* first) {
  return kCompact ? *reinterpret_cast<const Scales<N>*>(first) : Scales<N>{};
}

}  // namespace shapejit
