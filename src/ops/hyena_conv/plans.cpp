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
  const auto under_levels = [most](int bits) {
    return std::min(std::max(bits - kMostFirstBits, kFastestBlockBits), most);
  };
  const int head = problem.head_bits <= most ? problem.head_bits : under_levels(problem.head_bits);
  const int bits = problem.bits - (problem.wraps ? 1 : 0);
  if (bits <= most) candidates.push_back(transform_plan(problem, {"fused", problem.wraps, bits, head}, arch));
  if (const int block_bits = under_levels(bits); problem.bits > block_bits)
    candidates.push_back(
        transform_plan(problem, {"levels", problem.wraps && bits > block_bits, block_bits, head}, arch));
  candidates.push_back(cufft_plan(problem));
  candidates.push_back(transform_plan(problem, {"generic", false, kLeastBlockBits, 0}, arch));
  return candidates;
}

}  // namespace

std::vector<Plan> plans(const Problem& problem, Arch arch) {
  std::vector<Plan> all = problem.windowed ? window_candidates(problem) : transform_candidates(problem, arch);
  if (problem.segments.kib != 0) all.insert(problem.segments_win ? all.begin() : all.end() - 1, segments_plan(problem));
  return all;
}

// A window, a transform within one block, and one of several levels.
std::vector<Problem> generic_variants(const Problem& problem) {
  Problem variant{};
  variant.ranks = problem.ranks;
  variant.dtype = problem.dtype;
  variant.filter_dtype = problem.filter_dtype;
  std::vector<Problem> all(problem.ranks > 1 ? 4 : 3, variant);
  all[0].padded_bits = all[1].padded_bits = kLeastBlockBits;
  all[0].bits = kLeastBlockBits;
  all[1].bits = kLeastBlockBits + 2 * kMostLevelBits;
  all[2].windowed = all.back().windowed = true;
  all.back().sharded = problem.ranks > 1;
  return all;
}

}  // namespace shapejit::detail::hyena
