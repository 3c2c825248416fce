// An element of a message between ranks, which is [batch][age or mode][column].
#pragma once

#include "shapejit/common/types.cuh"

namespace shapejit {

struct Cell {
  __device__ __forceinline__ Cell(u64 index, u32 columns, int depth)
      : batch_row(index / columns / depth), column(index % columns), age(index / columns % depth) {}

  u32 batch_row, column;
  int age;
};

}  // namespace shapejit
