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

// `numerator` / 2^bits of a turn.
struct Angle {
  u32 numerator, bits;

  __device__ __forceinline__ float half_turns(int doublings) const {
    return float(numerator) * bit_cast<float>((128 + doublings - bits) << 23);
  }
};

// The point at an angle of less than 1 / 2^Bits of a turn, and its repeated squares, from which `Bits` stages derive
// their twiddle factors. `Precise` finds each by itself, which takes several times as long.
//
// Squaring doubles an error in a point's length. So while the angle is small, the cosine comes from the sine alone, and
// all stay within a few units of the last place.
template <int Bits, bool Precise>
struct Squares {
  Complex of_stage[Bits];  // the point itself is the last

  __device__ __forceinline__ explicit Squares(Angle angle) {
    constexpr int kSteps = larger(Bits, 4);
    const float t = angle.half_turns(Bits - kSteps), tt = t * t;
    // Taylor's series of the cosine and the sine of pi t. The last constant is what pi loses as a float.
    const float rest = fmaf(fmaf(fmaf(-0.59926453F, tt, 2.55016404F), tt, -5.16771278F), tt, -8.742278e-8F);
    Complex point{fmaf(fmaf(fmaf(fmaf(0.23533063F, tt, -1.33526277F), tt, 4.05871213F), tt, -4.93480220F), tt, 1),
                  fmaf(t, 3.14159274F, t * rest)};
#pragma unroll
    for (int stage = kSteps - 1; stage >= 0; --stage) {
      if (Precise && stage < Bits) sincospif(angle.half_turns(Bits - 1 - stage), &point.im, &point.re);
      if (stage < Bits) of_stage[stage] = point;
      const float twice = point.im + point.im;
      point = {stage > 1 ? fmaf(-twice, point.im, 1) : fmaf(point.re, point.re, -point.im * point.im),
               twice * point.re};
    }
  }
};

// One of the remainders after `depth` splittings. Its c is at (reversed + 1/4) / 2^depth of a turn.
struct Remainder {
  u32 depth = 0;
  u32 reversed = 0;

  // The one at `index` among those that `bits` more splittings give.
  __device__ __forceinline__ Remainder part(u32 index, int bits) const {
    return {depth + bits, reversed | reverse_bits(index, bits) << depth};
  }

  // The root of order 2^bits of its c, from which the twiddle factors of that many splittings follow.
  __device__ __forceinline__ Angle root(int bits) const { return {4 * reversed + 1, depth + bits + 2}; }
};

// The twiddle factors of the first splittings of X^n - i, up to six, which are constants.
struct FirstRoots {
  __device__ __forceinline__ Complex operator()(int stage, int part) const {
    return kCircle.point[(4 * reverse_bits(part, stage) + 1) * (CircleTable::kSteps >> (stage + 3))];
  }
};

// Those of `Bits` splittings of any remainder.
template <int Bits, bool Precise = false>
class Roots {
 public:
  __device__ __forceinline__ explicit Roots(Angle root) : first_(root) {}

  __device__ __forceinline__ Complex operator()(int stage, int part) const {
    const u32 steps = reverse_bits(part & ~1, stage) * (CircleTable::kSteps >> (stage + 1));
    const Complex even = part < 2 ? first_.of_stage[stage] : first_.of_stage[stage] * kCircle.point[steps];
    return part % 2 == 0 ? even : Complex{-even.im, even.re};
  }

 private:
  Squares<Bits, Precise> first_;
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

// The first splittings of a real sequence. Only the first `Wrapped` imaginary parts are read: they hold the samples
// past the transform's size, since X^n is i.
template <int Bits, int Wrapped = 0, int N>
__device__ __forceinline__ void split_real(Complex (&x)[N]) {
  static_assert(Wrapped <= N / 2);
#pragma unroll
  for (int i = 0; i < N / 2; ++i) {
    const Complex low = x[i];
    const float high = x[i + N / 2].re * FirstRoots()(0, 0).re;
    x[i] = {low.re + high, i < Wrapped ? low.im + high : high};
    x[i + N / 2] = {low.re - high, i < Wrapped ? low.im - high : -high};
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
// a whole transform, the real parts hold the result, and the imaginary ones what follows it.
template <Merge Which, int Bits, int Count, bool Precise, int N>
__device__ __forceinline__ void merge(Complex (&x)[N], Columns columns) {
  constexpr int kRows = N / Count;
#pragma unroll
  for (int column = 0; column < Count; ++column) {
    const Squares<Bits, Precise> squares({columns.first + column, columns.width_bits + Bits});
    Complex roots[Bits];
#pragma unroll
    for (int stage = 0; stage < Bits; ++stage) roots[stage] = conjugate(squares.of_stage[stage]);
    if constexpr (Which == Merge::last) {
      // The column's share of the turn is cheapest in the first stage, where the twiddle factor carries half of it.
      const Complex shared = conjugate(
          Squares<Bits + 2, false>({columns.first + column, columns.width_bits + Bits + 2}).of_stage[Bits + 1]);
      roots[0] = roots[0] * shared;
#pragma unroll
      for (int row = 0; row < kRows; row += 2) x[row * Count + column] = x[row * Count + column] * shared;
    }
    merge_column<Bits, 0, Count, kRows>(x + column, roots);
  }
  if constexpr (Which == Merge::last) {
#pragma unroll
    for (int i = Count; i < N; ++i)
      x[i] = x[i] * conjugate(kCircle.point[i / Count * (CircleTable::kSteps / 4 / kRows)]);
  }
}

}  // namespace shapejit
