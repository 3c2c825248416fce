// Which methods a problem can use, and which is the default.
#include "ops/hyena_conv/plans.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace shapejit::detail::hyena {
namespace {

constexpr int kLeastToeplitzHalo = 32;
constexpr int kMostBlockBits = 14;
constexpr int kFastestBlockBits = 13;

std::vector<Plan> window_candidates(const Problem& problem) {
  std::vector<Plan> candidates;
  if (problem.brief) candidates.push_back(brief_plan(problem));
  const int halo = 1 << problem.bits;
  if (problem.dtype != DType::f32 && halo >= kLeastToeplitzHalo) candidates.push_back(window_plan(problem, "toeplitz"));
  if (halo <= kMostDirectHalo || problem.dtype == DType::f32) candidates.push_back(window_plan(problem, "direct"));
  candidates.push_back(window_plan(problem, "generic"));
  return candidates;
}

std::vector<Plan> transform_candidates(const Problem& problem, Arch arch) {
  int most = kMostBlockBits;
  while (std::cmp_greater(block_shared_bytes(most), arch.shared_bytes())) --most;
  std::vector<Plan> candidates;
  if (problem.bits <= most) candidates.push_back(transform_plan(problem, "fused", problem.bits));
  const int block_bits = std::min(std::max(problem.bits - kMostFirstBits, kFastestBlockBits), most);
  if (problem.bits > block_bits) candidates.push_back(transform_plan(problem, "levels", block_bits));
  candidates.push_back(transform_plan(problem, "generic", kLeastBlockBits));
  return candidates;
}

}  // namespace

std::vector<Plan> plans(const Problem& problem, Arch arch) {
  return problem.windowed ? window_candidates(problem) : transform_candidates(problem, arch);
}

// A window, a transform within one block, and one of several levels.
std::vector<Problem> generic_variants(const Problem& problem) {
  Problem variant{};
  variant.ranks = problem.ranks;
  variant.dtype = problem.dtype;
  variant.filter_dtype = problem.filter_dtype;
  std::vector<Problem> all(problem.ranks > 1 ? 4 : 3, variant);
  all[0].bits = kLeastBlockBits;
  all[1].bits = kLeastBlockBits + 2 * kMostLevelBits;
  all[2].windowed = all.back().windowed = true;
  all.back().sharded = problem.ranks > 1;
  return all;
}

}  // namespace shapejit::detail::hyena
