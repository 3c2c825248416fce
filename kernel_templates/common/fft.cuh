// Fourier transforms in a thread's registers, as splittings of polynomials.
//
// A polynomial modulo X^2n - c splits into its remainders modulo X^n - r and X^n + r, where r is a square root of c.
// Repeating that down to single values is a transform whose twiddle factors are constant within each half, so a
// butterfly is six FMAs and there is no separate twiddling. The values come out in bit-reversed order, which a
// convolution does not mind. Starting from X^n - i makes the convolution of real sequences of n samples, without
// wrap-around, the real part of the product.
//
// Undoing a splitting would take eight operations. The way back is therefore a plain inverse transform, decimated in
// time, whose butterflies are six FMAs too. It leaves coefficient k of n turned by k / 4n, which its last pass undoes.
#pragma once

#include "shapejit/common/types.cuh"

namespace shapejit {

struct alignas(8) Complex {
  float re, im;
};

__device__ __forceinline__ Complex operator*(Complex a, Complex b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

__device__ __forceinline__ Complex conjugate(Complex a) { return {a.re, -a.im}; }

// Makes them low + twiddle * high and low - twiddle * high.
__device__ __forceinline__ void butterfly(Complex& low, Complex& high, Complex twiddle) {
  const Complex sum{fmaf(-twiddle.im, high.im, fmaf(twiddle.re, high.re, low.re)),
                    fmaf(twiddle.im, high.re, fmaf(twiddle.re, high.im, low.im))};
  high = {fmaf(2, low.re, -sum.re), fmaf(2, low.im, -sum.im)};
  low = sum;
}

struct CircleTable {
  static constexpr int kSteps = 256;

  Complex point[kSteps];

  __device__ constexpr CircleTable() : point{} {
    constexpr double kCos = 0.99969881869620422012, kSin = 0.02454122852291228803;  // of one step
    double re = 1, im = 0;
    for (int i = 0; i < kSteps; ++i) {
      point[i] = {float(re), float(im)};
      const double next = re * kCos - im * kSin;
      im = re * kSin + im * kCos;
      re = next;
    }
  }
};

// Only ever indexed by constants.
__device__ constexpr CircleTable kCircle;

__device__ __forceinline__ u32 reverse_bits(u32 value, int bits) {
  return bits == 0 ? 0 : __brev(value) >> (32 - bits);
}

// The point at `numerator` / 2^bits of a turn. The rough one is three times as fast to find, and leaves errors of up to
// 1e-5 in the twiddle factors that follow from it.
template <bool Precise>
__device__ __forceinline__ Complex turn(u32 numerator, u32 bits) {
  const float half_turns = float(numerator) * bit_cast<float>((128 - bits) << 23);
  Complex point;
  Precise ? sincospif(half_turns, &point.im, &point.re) : __sincosf(half_turns * 3.14159265F, &point.im, &point.re);
  return point;
}

// One of the remainders after `depth` splittings. Its c is at (reversed + 1/4) / 2^depth of a turn.
struct Remainder {
  u32 depth = 0;
  u32 reversed = 0;

  // The one at `index` among those that `bits` more splittings give.
  __device__ __forceinline__ Remainder part(u32 index, int bits) const {
    return {depth + bits, reversed | reverse_bits(index, bits) << depth};
  }

  // The root of order 2^bits of its c, from which the twiddle factors of that many splittings follow.
  template <bool Precise = true>
  __device__ __forceinline__ Complex root(int bits) const {
    return turn<Precise>(4 * reversed + 1, depth + bits + 2);
  }
};

// The twiddle factors of the first splittings of X^n - i, up to six, which are constants.
struct FirstRoots {
  __device__ __forceinline__ Complex operator()(int stage, int part) const {
    return kCircle.point[(4 * reverse_bits(part, stage) + 1) * (CircleTable::kSteps >> (stage + 3))];
  }
};

// Those of `Bits` splittings of any remainder.
template <int Bits>
class Roots {
 public:
  __device__ __forceinline__ explicit Roots(Complex root) {
#pragma unroll
    for (int stage = Bits - 1; stage >= 0; --stage, root = root * root) first_[stage] = root;
  }

  __device__ __forceinline__ Complex operator()(int stage, int part) const {
    const u32 steps = reverse_bits(part & ~1, stage) * (CircleTable::kSteps >> (stage + 1));
    const Complex even = part < 2 ? first_[stage] : first_[stage] * kCircle.point[steps];
    return part % 2 == 0 ? even : Complex{-even.im, even.re};
  }

 private:
  Complex first_[Bits];
};

// Splits N values `Bits` times, from stage `First` on.
template <int Bits, int First = 0, int N, class Twiddles>
__device__ __forceinline__ void split(Complex (&x)[N], const Twiddles& twiddles) {
  if constexpr (First < Bits) {
    constexpr int kHalf = N >> (First + 1);
#pragma unroll
    for (int i = 0; i < N / 2; ++i)
      butterfly(x[i / kHalf * kHalf + i], x[i / kHalf * kHalf + i + kHalf], twiddles(First, i / kHalf));
    split<Bits, First + 1>(x, twiddles);
  }
}

// The first splittings of a real sequence. The imaginary parts are not read.
template <int Bits, int N>
__device__ __forceinline__ void split_real(Complex (&x)[N]) {
#pragma unroll
  for (int i = 0; i < N / 2; ++i) {
    const float low = x[i].re;
    const float high = x[i + N / 2].re * FirstRoots()(0, 0).re;
    x[i] = {low + high, high};
    x[i + N / 2] = {low - high, -high};
  }
  split<Bits, 1>(x, FirstRoots());
}

// The first stages of the way back, on N neighbouring values. Their twiddle factors are constants.
template <int Half = 1, int N>
__device__ __forceinline__ void merge_neighbours(Complex (&x)[N]) {
  if constexpr (Half < N) {
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      Complex& low = x[i / Half * Half + i];
      Complex& high = x[i / Half * Half + i + Half];
      const int steps = i % Half * (CircleTable::kSteps / 2 / Half);
      if (steps % (CircleTable::kSteps / 4) == 0) {
        const Complex turned = steps == 0 ? high : Complex{high.im, -high.re};
        high = {low.re - turned.re, low.im - turned.im};
        low = {low.re + turned.re, low.im + turned.im};
      } else {
        butterfly(low, high, conjugate(kCircle.point[steps]));
      }
    }
    merge_neighbours<2 * Half>(x);
  }
}

// Where a thread's values lie in the transform: in neighbouring columns from `first` on, of rows 2^width_bits long.
struct Columns {
  u32 first, width_bits;
};

// Stages of the way back that pair the rows of one column. Row r is at x[r * Step].
template <int Bits, int Stage, int Step, int Rows>
__device__ __forceinline__ void merge_column(Complex* x, const Complex (&roots)[Bits]) {
  if constexpr (Stage < Bits) {
    constexpr int kHalf = 1 << Stage;
    constexpr int kQuarter = (kHalf + 1) / 2;
#pragma unroll
    for (int i = 0; i < Rows / 2; ++i) {
      const int steps = i % kQuarter * (CircleTable::kSteps / 2 / kHalf);
      const Complex near = steps == 0 ? roots[Stage] : roots[Stage] * conjugate(kCircle.point[steps]);
      const int row = i / kHalf * kHalf + i;
      butterfly(x[row * Step], x[(row + kHalf) * Step], i % kHalf < kQuarter ? near : Complex{near.im, -near.re});
    }
    merge_column<Bits, Stage + 1, Step, Rows>(x, roots);
  }
}

enum class Merge { on, last };

// `Bits` more stages of the way back, on rows of `Count` columns. Each stage multiplies by 2. After the last stages of
// a whole transform, only the real parts hold the result.
template <Merge Which, int Bits, int Count, bool Precise, int N>
__device__ __forceinline__ void merge(Complex (&x)[N], Columns columns) {
  constexpr int kRows = N / Count;
#pragma unroll
  for (int column = 0; column < Count; ++column) {
    Complex roots[Bits];
    roots[Bits - 1] = conjugate(turn<Precise>(columns.first + column, columns.width_bits + Bits));
#pragma unroll
    for (int stage = Bits - 1; stage > 0; --stage) roots[stage - 1] = roots[stage] * roots[stage];
    if constexpr (Which == Merge::last) {
      // The column's share of the turn is cheapest in the first stage, where the twiddle factor carries half of it.
      const Complex shared = conjugate(turn<Precise>(columns.first + column, columns.width_bits + Bits + 2));
      roots[0] = roots[0] * shared;
#pragma unroll
      for (int row = 0; row < kRows; row += 2) x[row * Count + column] = x[row * Count + column] * shared;
    }
    merge_column<Bits, 0, Count, kRows>(x + column, roots);
  }
  if constexpr (Which == Merge::last) {
#pragma unroll
    for (int i = Count; i < N; ++i)
      x[i].re = (x[i] * conjugate(kCircle.point[i / Count * (CircleTable::kSteps / 4 / kRows)])).re;
  }
}

}  // namespace shapejit
