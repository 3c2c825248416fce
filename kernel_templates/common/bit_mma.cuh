// Counting bits across a warp: the tensor cores' product of binary matrices, and a plain sum.
#pragma once

#include "shapejit/common/types.cuh"

namespace shapejit {

// sum[16 x 8] += the number of bits that a row of a[16 x 256] shares with a row of b[8 x 256]. With row = lane / 4:
//   a[0..3] hold word lane % 4 of rows (row, row + 8), then the same 4 words further;
//   b[0..1] hold word lane % 4 of `row`, then 4 words further;
//   sum[0..3] hold columns 2 * (lane % 4) and the next of `row`, then of row + 8.
__device__ __forceinline__ void mma_and_popc(u32 (&sum)[4], const u32 (&a)[4], const u32 (&b)[2]) {
#ifdef SHAPEJIT_EMULATOR
  struct Lane {
    u32* sum;
    const u32 *a, *b;
  } mine{sum, a, b};
  emulator::across_warp(~0U, &mine, [](void* const* all) {
    const auto lane = [all](int index) { return static_cast<Lane*>(all[index]); };
    for (int m = 0; m < 16; ++m) {
      for (int word = 0; word < 4; ++word) {
        const u32* left = lane(m % 8 * 4 + word)->a + m / 8;
        for (int n = 0; n < 8; ++n) {
          const u32* right = lane(n * 4 + word)->b;
          lane(m % 8 * 4 + n / 2)->sum[m / 8 * 2 + n % 2] +=
              __popcll(u64{left[0] & right[0]} << 32 | (left[2] & right[1]));
        }
      }
    }
  });
#else
  asm volatile(
      "mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#endif
}

}  // namespace shapejit
