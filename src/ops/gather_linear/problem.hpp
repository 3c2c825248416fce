// From a call's tensors to its problem and its LaunchArgs.
#pragma once

#include <cstdint>

#include "common/abi.cuh"
#include "op/declaration.hpp"
#include "shapejit/gather_linear.hpp"

namespace shapejit::detail::linear {

// Larger batches change from call to call, so their kernels take the batch at launch.
inline constexpr std::int64_t kLargestExactBatch = 32;

inline constexpr std::int64_t kPadElements = 8;

// All that changes the plan.
struct Problem {
  std::int64_t r, h, k;
  std::int64_t batch;  // exact up to kLargestExactBatch, else rounded up to a power of two
  std::int16_t ranks;
  DType dtype;
  std::uint8_t x_layout, weight_layout, out_layout;
  bool x_is_scattered, weight_is_scattered;  // no chunk holds two elements of a row, as after a transposition
  bool bias;
  bool one_piece;     // a rank's x fits its slot in the heap
  bool out_overlaps;  // it may share memory with an input
  bool x_is_matrix;   // x is already the concatenation, and cuBLASLt should take it in place; likewise the next three
  bool weight_is_matrix;
  bool bias_is_vector;
  bool out_is_matrix;
  bool padded;  // cuBLASLt gets the sum's length and K rounded up to kPadElements
};

inline bool is_strided(const Problem& problem) {
  return problem.x_layout == abi::kStrided || problem.weight_layout == abi::kStrided;
}

// x is [B, R, H], or [B, 1, H] in a group; weight is [K, 1, R * H]; bias is [1, 1, K]; out is [B, 1, K]. The packed
// ones are stand-ins in workspace with rows padded to 16 bytes, for plans that need them; packed_x is always [B, R, H].
struct LaunchArgs {
  abi::View x, weight, bias, out;
  abi::View packed_x, packed_weight, packed_bias, packed_out;
  void* library_workspace;
};

Problem prepare(const GatherLinear& call, const RankInfo& ranks, LaunchArgs& args);

}  // namespace shapejit::detail::linear
