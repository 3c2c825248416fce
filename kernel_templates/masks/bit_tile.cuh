// One warp's part of a product of packed masks: the pixels that each of 64 masks shares with each of 32 others.
#pragma once

#include "shapejit/common/bit_mma.cuh"
#include "shapejit/masks/overlap.cuh"

namespace shapejit {

class BitTile {
 public:
  static constexpr int kRows = 64;
  static constexpr int kColumns = 32;
  static_assert(kRows <= kOverread && kColumns <= kOverread);

  // Operands go from global memory straight to registers: a step of 8 masks is one contiguous load for the warp, and
  // the block's other warps find it in the L1. Sums for masks past the end mean nothing.
  __device__ __forceinline__ void accumulate(const Packed& a, u32 first_row, const Packed& b, u32 first_column,
                                             u32 begin, u32 end) {
    const auto load = [&](Step& step, u32 index) {
      load_groups(step.rows, a.step(index, first_row));
      load_groups(step.columns, b.step(index, first_column));
    };
    // The loads run one step ahead. The last repeats a step rather than branch.
    Step even, odd;
    const u32 zero = a.count >> 32;
    load(even, begin);
#pragma unroll 1
    for (u32 index = begin; index + 1 < end; index += 2) {
      load(odd, index + 1);
      multiply(even, zero);
      load(even, least(index + 2, end - 1));
      multiply(odd, zero);
    }
    if ((end - begin) % 2 == 1) multiply(even, zero);
  }

  // Where this lane's sum number `i` is.
  static __device__ __forceinline__ u32 row_of(u32 i) {
    return i / 4 / kAcross * 16 + i % 4 / 2 * 8 + threadIdx.x % 32 / 4;
  }
  static __device__ __forceinline__ u32 column_of(u32 i) { return i / 4 % kAcross * 8 + threadIdx.x % 4 * 2 + i % 2; }

  // Calls visit(i, sum) for this lane's sums, of which there are 64.
  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
    static_assert(kSums == 64);
#pragma unroll
    for (int i = 0; i < kSums; ++i) visit(i, sums_[i / 4][i % 4]);
  }

  // `totals` holds kRows * kColumns sums, in the lanes' own order. No sum reaches 2^32, so one atomic adds two.
  __device__ __forceinline__ void add_to(u32* totals) const {
#pragma unroll
    for (int i = 0; i < kSums / 2; ++i) {
      const u64 two = u64{sums_[i / 2][i % 2 * 2 + 1]} << 32 | sums_[i / 2][i % 2 * 2];
      if (two != 0) atomicAdd(reinterpret_cast<u64*>(totals) + i * 32 + threadIdx.x % 32, two);
    }
  }

  __device__ __forceinline__ void read_from(const u32* totals) {
#pragma unroll
    for (int i = 0; i < kSums / 2; ++i) {
      const u64 two = reinterpret_cast<const u64*>(totals)[i * 32 + threadIdx.x % 32];
      sums_[i / 2][i % 2 * 2] = static_cast<u32>(two);
      sums_[i / 2][i % 2 * 2 + 1] = two >> 32;
    }
  }

 private:
  static constexpr int kDown = kRows / 16;
  static constexpr int kAcross = kColumns / 8;
  static constexpr int kSums = kDown * kAcross * 4;

  // A lane holds a quarter of one mask's step from each group of 8 masks.
  struct Step {
    Chunk rows[kRows / 8];
    Chunk columns[kColumns / 8];
  };

  template <int Groups>
  static __device__ __forceinline__ void load_groups(Chunk (&groups)[Groups], const Chunk* first) {
#pragma unroll
    for (int group = 0; group < Groups; ++group) groups[group] = load_chunk(first + group * 32 + threadIdx.x % 32);
  }

  // The instruction wants two masks' words interleaved in neighbouring registers. Left to itself the compiler moves
  // them there again for every use, which costs a fifth of the time; an XOR with a `zero` that it cannot see is done
  // once.
  __device__ __forceinline__ void multiply(const Step& step, u32 zero) {
#pragma unroll
    for (int word = 0; word < 4; word += 2) {
#pragma unroll
      for (int m = 0; m < kDown; ++m) {
        const u32* upper = step.rows[2 * m].word + word;
        const u32* lower = step.rows[2 * m + 1].word + word;
        const u32 rows[4]{upper[0] ^ zero, lower[0] ^ zero, upper[1] ^ zero, lower[1] ^ zero};
#pragma unroll
        for (int n = 0; n < kAcross; ++n) {
          const u32* column = step.columns[n].word + word;
          mma_and_popc(sums_[m * kAcross + n], rows, {column[0], column[1]});
        }
      }
    }
  }

  u32 sums_[kDown * kAcross][4] = {};
};

}  // namespace shapejit
