#pragma once

#include "ops/hyena_conv/problem.hpp"
#include "plan/built_in.hpp"

namespace shapejit::detail::hyena {

// The default first.
std::vector<Plan> plans(const Problem& problem, Arch arch);

// See Planner::generic_variants.
std::vector<Problem> generic_variants(const Problem& problem);

// Many whole sequences in each block.
Plan brief_plan(const Problem& problem);

// The same in parts of any length.
Plan segments_plan(const Problem& problem);

// It goes from the call's inputs to its output, or else convolves in place what ranks have traded.
KernelStep segments_step(const Problem& problem, const SegmentsKind& kind, FieldOf<SegmentsPass> pass);

// Adds the steps that bring a short filter what it needs from other ranks: their shares of it, and the halos.
void gather_surroundings(const Problem& problem, Plan& plan);

// A short filter within each tile.
Plan window_plan(const Problem& problem, const std::string& name);

// Transforms, between the two all-to-all exchanges. The innermost bits of each run within a block.
struct Method {
  std::string name;
  bool wraps;  // around the power of two below the length
  int block_bits, head_block_bits;
};

Plan transform_plan(const Problem& problem, const Method& method, Arch arch);

// The same by cuFFT.
Plan cufft_plan(const Problem& problem);

// A generic plan assumes nothing.
inline Constant access_constant(const char* name, Access access, const Plan& plan) {
  return {name, int{plan.generic ? kByStrides : access}};
}

// The most bits of a first level that has a kernel of its own.
inline constexpr int kMostFirstBits = 6;

inline std::size_t block_shared_bytes(int bits) {
  return (std::size_t{1} << bits) / kThreadPoints * (kThreadPoints + kStashedPoints) * 2 * sizeof(float);
}

inline std::size_t stage_bytes(DType dtype, int warps) {
  return static_cast<std::size_t>(size_of(dtype) * warps * kStageElements);
}

// For so many quads of each channel.
inline std::size_t hand_over_bytes(DType dtype, int quads) {
  const auto bytes = static_cast<int>(size_of(dtype));
  return static_cast<std::size_t>(size_of(dtype) * 4 * kTileWarps * hand_over_pitch(quads, bytes));
}

}  // namespace shapejit::detail::hyena
