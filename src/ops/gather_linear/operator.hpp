// What the sources of gather_linear share, in the order in which a call meets them.
#pragma once

#include "op/keys.hpp"
#include "plan/built_in.hpp"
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

// How linear.cu divides a problem among blocks and warps. Its opening comment explains the terms.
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

enum class Method : std::uint8_t { direct, packed, library };

struct Choice {
  Method method;
  Tiling tiling;  // of linear.cu, which the library does not use
  double microseconds;
};

// Each method that suits the problem, the likeliest to be fastest first.
std::vector<Choice> ranked_choices(const Problem& problem);

// "direct" is our kernel on the caller's tensors, in one launch where it can be, and "packed" is the same on an aligned
// copy of x. "library" packs what cuBLASLt cannot read in place. "generic" is "direct" with every size and stride left
// to the launch.
std::vector<Plan> plans(const Problem& problem, Arch arch);

// See Planner::generic_variants.
std::vector<Problem> generic_variants(const Problem& problem);

// Each output as a sum in double precision.
Verdict compare_with_reference(const Keys& keys, const Arrays& inputs, const Arrays& results);

}  // namespace shapejit::detail::linear
