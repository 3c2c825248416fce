// A job's steps within one block: each spectrum is made once, and serves both of its products.
//
// Registers hold the spectrum at hand and shared memory the filter's. That of w, and the sum of its products with u's,
// wait in the block's own workspace, which stays in the L2. Bound by the rate of f32 instructions.
//
// Constants: kBits, kFullPrecision.
#pragma once

#include "shapejit/hyena_conv/block_fft.cuh"
#include "shapejit/hyena_conv_backward/jobs.cuh"

namespace shapejit::backward {

// A thread's points of one of its block's two spectra in workspace. Those that are only kept, and not added to, are cut
// to 24 bits as in Stash, so that all blocks' stay in the L2.
class Parked {
 public:
  static constexpr int kGroup = 8;
  using Group = Complex[kGroup];

  enum Use { kKept, kSummed };

  __device__ __forceinline__ Parked(void* workspace, u32 index)
      : own_(static_cast<Chunk*>(workspace) + (2 * blockIdx.x + index) * (kPairs * kFftThreads) + threadIdx.x) {}

  template <Use How>
  __device__ __forceinline__ void put(int first, const Complex* points) const {
    Chunk chunks[4];
    memcpy(chunks, points, sizeof(chunks));
#pragma unroll
    for (int c = 0; c < kChunks<How>; ++c) {
#pragma unroll
      for (int w = 0; w < 4 && kChunks<How> == 3; ++w)
        chunks[c].word[w] = __byte_perm(chunks[c].word[w], chunks[3].word[w], 0x3215 + c);
      own_[(first / 2 + c) * kFftThreads] = chunks[c];
    }
  }

  template <Use How>
  __device__ __forceinline__ void get(int first, Complex* points) const {
    Chunk chunks[4];
#pragma unroll
    for (int c = 0; c < kChunks<How>; ++c) chunks[c] = own_[(first / 2 + c) * kFftThreads];
#pragma unroll
    for (int w = 0; w < 4 && kChunks<How> == 3; ++w) {
      chunks[3].word[w] =
          __byte_perm(__byte_perm(chunks[0].word[w], chunks[1].word[w], 0x0400), chunks[2].word[w], 0x4210);
    }
    memcpy(points, chunks, sizeof(chunks));
  }

 private:
  template <Use How>
  static constexpr int kChunks = kFullPrecision || How == kSummed ? 4 : 3;

  Chunk* own_;
};

template <bool Whole>
class BlockSteps {
 public:
  __device__ __forceinline__ BlockSteps(const Needs& needs, void* workspace) : needs_(needs), workspace_(workspace) {}

  // `ends` has load(x, step), which may be asked for a w that is not transformed; prefetch(step) for what follows it;
  // gates(step); and store(x, step, gates).
  template <class Ends>
  __device__ __forceinline__ void run(const Job& job, Remainder remainder, const Ends& ends) {
#pragma unroll 1
    for (u32 step = 0; step <= job.last_step(); ++step) {
      const Role role = job.role(step);
      const bool transforms = is_transformed(needs_, role);
      convolution_.start(step, remainder);
      Points x;
      if (transforms || (Whole && role == Role::w && needs_.bias)) ends.load(x, step);
      if (threadIdx.x == 0) ends.prefetch(step);
      if (!transforms && !is_taken_back(needs_, role)) continue;
      const float bias = role == Role::w || role == Role::u ? job.bias(step) : 1;
      if (transforms) {
        convolution_.forward(x, unfinished_);
        unfinished_ = 1;
      }
      if (role == Role::filter) {
        convolution_.keep_as_filter(x);
      } else if (role == Role::taps) {
        recall_sum(x, step == 1);
      } else if (needs_.taps) {
        role == Role::w ? park(x, step == 1) : add_product(x, step == 2, step + 1 == job.last_step());
      }
      if (!is_taken_back(needs_, role)) continue;
      decltype(ends.gates(step)) gates;
      convolution_.multiply_and_back(x, bias, [&] {
        if (!kFullPrecision) gates = ends.gates(step);
      });
      unfinished_ = 0;
      ends.store(x, step, kFullPrecision ? ends.gates(step) : gates);
    }
  }

 private:
  // The first sequence's w waits in the place of the sum.
  __device__ __forceinline__ void park(const Points& x, bool is_first) const {
    const Parked w(workspace_, is_first ? 0 : 1);
#pragma unroll
    for (int first = 0; first < kThreadPoints; first += Parked::kGroup) w.put<Parked::kKept>(first, x + first);
  }

  __device__ __forceinline__ void add_product(const Points& x, bool is_first, bool is_last) const {
    const Parked sum(workspace_, 0), w(workspace_, is_first ? 0 : 1);
#pragma unroll
    for (int first = 0; first < kThreadPoints; first += Parked::kGroup) {
      Parked::Group factors, sums{};
      w.get<Parked::kKept>(first, factors);
      if (!is_first) sum.get<Parked::kSummed>(first, sums);
#pragma unroll
      for (int i = 0; i < Parked::kGroup; ++i) {
        const Complex a = x[first + i], b = factors[i];
        sums[i] = {fmaf(a.re, b.re, fmaf(-a.im, b.im, sums[i].re)), fmaf(a.re, b.im, fmaf(a.im, b.re, sums[i].im))};
      }
      is_last ? sum.put<Parked::kKept>(first, sums) : sum.put<Parked::kSummed>(first, sums);
    }
  }

  // The way back then has no filter, and a bias of 1. Other threads may still be reading the last result's places.
  __device__ __forceinline__ void recall_sum(Points& x, bool is_empty) {
#pragma unroll
    for (Complex& point : x) point = {};
    convolution_.keep_as_filter(x);
    const Parked sum(workspace_, 0);
#pragma unroll
    for (int first = 0; first < kThreadPoints; first += Parked::kGroup) {
      if (!is_empty) sum.get<Parked::kKept>(first, x + first);
    }
    __syncthreads();
  }

  const Needs& needs_;
  void* workspace_;
  BlockConvolution<Whole> convolution_;
  u32 unfinished_ = 0;  // 1 if the last transform was not taken back
};

}  // namespace shapejit::backward
