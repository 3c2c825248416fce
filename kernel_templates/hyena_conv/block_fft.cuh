// Convolution of 2^kBits points by one block: transform, multiply by the filter's spectrum, transform back.
//
// Each thread holds 32 points, and a transform is three passes in registers. Between passes the points change hands
// through shared memory, where each has a fixed place, so a thread only writes places that it has just read. A point's
// position is made of the thread's and the register's bits like this:
//
//   outer pass   [register: 4][thread][register: 1]
//   middle pass  [thread][register: 4][thread: 4][register: 1], or for 2^14 points [thread: 4][register: 5][thread: 5]
//   inner pass   [thread][register: 5]
//
// The last two trade within a warp, and 2^9 points need no middle pass. Bound by the rate of f32 instructions.
//
// Constants: kBits, from 9 to 14.
#pragma once

#include "shapejit/hyena_conv/stash.cuh"

namespace shapejit {

using Points = Complex[kThreadPoints];

// In the outer pass, points 2 n and 2 n + 1 of a thread are at 2 fft_thread() + n * kPairsApart and the next position.
inline constexpr int kPairs = kThreadPoints / 2;
inline constexpr int kPairsApart = 2 * kFftThreads;

// `Whole` is for a whole real sequence, as opposed to a complex remainder of a longer one. `Wrapped` is as for
// split_real, and `Precise` as for Squares.
//
// Registers are scarce, and a spill costs a trip to the L2. So twiddle factors and addresses are computed where they
// are used, and from a thread number that the compiler takes for another one each time, or it would keep them instead.
template <bool Whole, int Wrapped = 0, bool Precise = false>
class BlockConvolution {
 public:
  // `job` differs from the last call's, and is less than 2^30.
  __device__ __forceinline__ void start(u32 job, Remainder remainder = {}) {
    job_ = job;
    remainder_ = remainder;
  }

  // `follows_filter` is 1 if the last transform was not taken back, so other threads may still be using its places.
  __device__ __forceinline__ void forward(Points& x, u32 follows_filter) const {
    const u32 thread = fft_thread() | (job_ + follows_filter) >> 31;
    if constexpr (Whole) {
      split_real<4, Wrapped>(x);
    } else {
      split<4>(x, roots<4>(thread, 0));
    }
    if (follows_filter != 0) sync_team();
    move<Pass::outer, true>(x, thread);
    sync_team();
    if constexpr (kMiddleDone < kMiddleBits) {
      move<Pass::middle, false>(x, thread);
      split<kMiddleBits, kMiddleDone>(x, roots<kMiddleBits>(thread, kBits - 5 - kMiddleBits));
      move<Pass::middle, true>(x, thread);
      __syncwarp();
    }
    move<Pass::inner, false>(x, thread);
    split<5>(x, roots<5>(thread, kBits - 5));
  }

  __device__ __forceinline__ void keep_as_filter(const Points& x) {
#pragma unroll
    for (int group = 0; group < kThreadPoints / Stash::kGroup; ++group) stash_.keep(group, x + group * Stash::kGroup);
  }

  // A bias is a first tap, whose spectrum is flat. `before_last_pass` is the place to start loads for the result.
  template <class Hook>
  __device__ __forceinline__ void multiply_and_back(Points& x, float bias, Hook before_last_pass) const {
#pragma unroll
    for (int first = 0; first < kThreadPoints; first += Stash::kGroup) {
      Complex filter[Stash::kGroup];
      stash_.recall(first / Stash::kGroup, filter);
#pragma unroll
      for (int i = 0; i < Stash::kGroup; ++i) x[first + i] = x[first + i] * Complex{filter[i].re + bias, filter[i].im};
    }
    const u32 thread = fft_thread() | job_ >> 30;
    merge_neighbours(x);
    move<Pass::inner, true>(x, thread);
    if constexpr (kMiddleDone < kMiddleBits) {
      __syncwarp();
      move<Pass::middle, false>(x, thread);
      merge<Merge::on, kMiddleBits - kMiddleDone, (kThreadPoints >> kMiddleBits), Precise>(
          x, {thread_bits(Pass::middle, thread) % 32, 5});
      move<Pass::middle, true>(x, thread);
    }
    sync_team();
    before_last_pass();
    move<Pass::outer, false>(x, thread);
    merge<Whole ? Merge::last : Merge::on, 4, 2, Precise>(x, {2 * thread, kBits - 4});
  }

 private:
  enum class Pass { outer, middle, inner };

  static constexpr int kMiddleBits = kBits == 14 ? 5 : 4;
  static constexpr int kMiddleDone = kMiddleBits + 9 - kBits;  // of its stages, by the outer pass

  // For a pass that follows `depth` splittings within the block.
  template <int Bits>
  __device__ __forceinline__ Roots<Bits, Precise> roots(u32 thread, int depth) const {
    Remainder part = remainder_.part(thread >> (kBits - 5 - depth), depth);
    if (depth == 0) part.reversed |= thread / kFftThreads;
    return Roots<Bits, Precise>(part.root(Bits));
  }

  // Bits 1 to 3 of a position are flipped by bits 5 to 7, so that no pass has bank conflicts.
  static __device__ __forceinline__ constexpr u32 swizzle(u32 position) { return position ^ (position >> 4 & 14); }

  static __device__ __forceinline__ u32 thread_bits(Pass pass, u32 thread) {
    if (pass != Pass::middle) return thread << (pass == Pass::outer ? 1 : 5);
    return kBits == 14 ? thread / 32 << 10 | thread % 32 : thread / 16 << 9 | thread % 16 << 1;
  }

  static __device__ __forceinline__ constexpr u32 register_bits(Pass pass, u32 i) {
    if (pass != Pass::middle) return pass == Pass::outer ? i / 2 * kPairsApart : i;
    return kBits == 14 ? i << 5 : i / 2 << 5;
  }

  template <Pass In, bool Out>
  static __device__ __forceinline__ void move(Points& x, u32 thread) {
    constexpr int kStep = In == Pass::middle && kBits == 14 ? 1 : 2;
    const u32 own = swizzle(thread_bits(In, thread)) * sizeof(Complex);
#pragma unroll
    for (int i = 0; i < kThreadPoints; i += kStep) {
      // The swizzle is linear, and only in its bits do the two parts meet.
      const u32 other = swizzle(register_bits(In, i));
      Complex* place = reinterpret_cast<Complex*>(team_shared<char>() + (own ^ (other & 14) * u32{sizeof(Complex)})) +
                       (other & ~14U);
      if constexpr (kStep == 1) {
        (Out ? *place : x[i]) = Out ? x[i] : *place;
      } else if constexpr (Out) {
        *reinterpret_cast<TwoPoints*>(place) = {x[i], x[i + 1]};
      } else {
        const TwoPoints two = *reinterpret_cast<const TwoPoints*>(place);
        x[i] = two.first;
        x[i + 1] = two.second;
      }
    }
  }

  u32 job_;
  Remainder remainder_;
  Stash stash_;
};

// This team's equal share of some jobs. Neighbouring jobs use the same filter, whose spectrum is then made once.
struct Stretch {
  u32 begin, count;

  __device__ __forceinline__ explicit Stretch(u32 jobs) {
    const u32 teams = gridDim.x * kTeams, own = blockIdx.x * kTeams + own_team();
    begin = jobs / teams * own + least(own, jobs % teams);
    count = jobs / teams + (own < jobs % teams ? 1 : 0);
  }
};

}  // namespace shapejit
