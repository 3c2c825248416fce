// A warp's tile of outputs on the tensor cores, with the weights as the 16-row operand and the batch as the 8-column.
//
// A sum does not depend on the order of its terms, so a lane need not hold the columns that the instruction assigns
// to it, only the same ones of both operands. It therefore loads 16 contiguous bytes of each, straight into registers.
#pragma once

#include "shapejit/common/memory.cuh"
#include "shapejit/common/mma.cuh"

namespace shapejit {

template <class T, int Rows, int Batch>
struct MmaTile {
  static constexpr int kLanesAlongSum = 4;
  static constexpr int kWeightChunks = Rows / 8;
  static constexpr int kXChunks = Batch / 8;

  float sum[Rows / 16][kXChunks][4] = {};

  // The row, of the tile's weights or of its x, that this lane's chunk number `i` comes from.
  static __device__ __forceinline__ int row_of(int lane, int i) { return i * 8 + lane / 4; }

  template <class Weights, class X>
  __device__ __forceinline__ void multiply(const Weights (&weights)[kWeightChunks], const X (&x)[kXChunks]) {
#pragma unroll
    for (int word = 0; word < 4; word += 2) {
#pragma unroll
      for (int m = 0; m < Rows / 16; ++m) {
        const auto upper = bit_cast<Chunk>(weights[2 * m]);
        const auto lower = bit_cast<Chunk>(weights[2 * m + 1]);
#pragma unroll
        for (int n = 0; n < kXChunks; ++n) {
          const auto right = bit_cast<Chunk>(x[n]);
          mma_16x8x16<T>(sum[m][n], {upper.word[word], lower.word[word], upper.word[word + 1], lower.word[word + 1]},
                         {right.word[word], right.word[word + 1]});
        }
      }
    }
  }

  // Calls emit(weight row, batch row, sum) once for each output.
  template <class Emit>
  __device__ __forceinline__ void finish(int lane, Emit emit) {
#pragma unroll
    for (int i = 0; i < kWeightChunks; ++i) {
#pragma unroll
      for (int j = 0; j < 2 * kXChunks; ++j) {
        emit(row_of(lane, i), j / 2 * 8 + lane % 4 * 2 + j % 2, sum[i / 2][j / 2][i % 2 * 2 + j % 2]);
      }
    }
  }
};

}  // namespace shapejit
