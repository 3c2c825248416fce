// How linear.cu divides a problem among blocks and warps. Its opening comment explains the terms.
#pragma once

#include "ops/gather_linear/problem.hpp"

namespace shapejit::detail::linear {

struct Tiling {
  bool tensor_cores;
  int rows, batch, groups, split, unroll;

  [[nodiscard]] int block_rows() const { return groups * rows; }
  [[nodiscard]] unsigned threads() const { return static_cast<unsigned>(32 * groups * split); }
  [[nodiscard]] std::size_t shared_bytes() const {
    return sizeof(float) * static_cast<std::size_t>(split * batch * (block_rows() + 4));
  }
};

// The tensor cores take only the 16-bit types.
Tiling choose_tiling(const Problem& problem, bool tensor_cores);

// One that suits any size.
Tiling generic_tiling(DType dtype);

std::int64_t blocks_of(const Problem& problem, const Tiling& tiling);

// A step is one 16-byte chunk for each of a warp's lanes along the sum.
std::int64_t steps_along_sum(const Problem& problem, bool tensor_cores);

}  // namespace shapejit::detail::linear
