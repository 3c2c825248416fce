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

// A short filter within each tile, after the exchange of halos.
Plan window_plan(const Problem& problem, const std::string& name);

// Transforms whose innermost `block_bits` run within a block, between the two all-to-all exchanges.
Plan transform_plan(const Problem& problem, const std::string& name, int block_bits);

// The most bits of a first level that has a kernel of its own.
inline constexpr int kMostFirstBits = 6;

inline std::size_t block_shared_bytes(int bits) {
  return (std::size_t{1} << bits) / kThreadPoints * (kThreadPoints + kStashedPoints) * 2 * sizeof(float);
}

inline std::size_t stage_bytes(DType dtype, int warps) {
  return static_cast<std::size_t>(size_of(dtype) * warps * kStageElements);
}

}  // namespace shapejit::detail::hyena
