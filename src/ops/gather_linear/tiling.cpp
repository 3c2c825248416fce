#include "ops/gather_linear/tiling.hpp"

#include <algorithm>
#include <bit>

#include "core/numbers.hpp"

namespace shapejit::detail::linear {
namespace {

// The figures here come from sweeps on an H100 and an H200. They aim at one wave of resident blocks on a GPU of about
// 128 multiprocessors; the card's own count must not shape a kernel.
constexpr std::int64_t kEnoughBlocks = 112;
constexpr int kMostWarpsPerBlock = 16;

int power_above(std::int64_t value, int least, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(value, least, most))));
}

int power_below(std::int64_t value, int least, int most) {
  return static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(std::clamp<std::int64_t>(value, least, most))));
}

std::int64_t blocks(const Problem& problem, const Tiling& tiling) {
  return ceil_div(problem.k, tiling.block_rows()) * ceil_div(problem.batch, tiling.batch);
}

// A step is one 16-byte chunk for each of `lanes` lanes along the sum.
std::int64_t steps_along_sum(const Problem& problem, int lanes) {
  return ceil_div(problem.r * ceil_div(problem.h * size_of(problem.dtype), 16), lanes);
}

Tiling mma_tiling(const Problem& problem) {
  Tiling tiling{.tensor_cores = true,
                .rows = 16,
                .batch = power_above(problem.batch, 8, 32),
                .groups = 1,
                .split = 1,
                .unroll = 1};
  while (blocks(problem, tiling) < kEnoughBlocks && tiling.batch > 8) tiling.batch /= 2;
  // Taller tiles read x half as often.
  if (tiling.batch == 32 && blocks(problem, tiling) >= (problem.batch > 32 ? 2 : 4) * kEnoughBlocks) tiling.rows = 32;

  // The larger a tile, the more registers it takes, and the fewer warps a GPU holds.
  const std::int64_t resident_warps = tiling.batch == 8 ? 4096 : tiling.rows == 16 ? 2048 : 1024;
  const int deepest = tiling.batch == 16 || tiling.rows == 32 || blocks(problem, tiling) < kEnoughBlocks ? 4 : 2;
  const std::int64_t steps = steps_along_sum(problem, 4);
  tiling.split = std::min(power_below(resident_warps / blocks(problem, tiling), 4, kMostWarpsPerBlock),
                          power_above(steps / 2, 1, kMostWarpsPerBlock));
  tiling.unroll = power_above(ceil_div(steps, tiling.split), 1, deepest);
  return tiling;
}

Tiling fma_tiling(const Problem& problem) {
  constexpr std::int64_t kEnoughWarps = 256;
  Tiling tiling{.tensor_cores = false,
                .rows = 4,
                .batch = power_above(problem.batch, 1, 8),
                .groups = 1,
                .split = 1,
                .unroll = 1};
  const std::int64_t steps = steps_along_sum(problem, 32);
  const int widest = power_below(steps, 1, 8);
  while (blocks(problem, tiling) * widest < kEnoughWarps && std::max(tiling.rows, tiling.batch) > 2) {
    (tiling.batch > tiling.rows ? tiling.batch : tiling.rows) /= 2;
  }
  tiling.split = power_below((tiling.batch == 8 ? 2048 : 4096) / blocks(problem, tiling), 1, widest);
  tiling.unroll = power_above(ceil_div(steps, tiling.split), 1, tiling.batch == 8 ? 1 : tiling.batch == 1 ? 4 : 2);
  return tiling;
}

}  // namespace

Tiling choose_tiling(const Problem& problem) {
  Tiling tiling = problem.dtype == DType::f32 ? fma_tiling(problem) : mma_tiling(problem);
  // A chunk gathered element by element is many loads already.
  if (problem.x_layout == abi::kStrided || problem.weight_layout == abi::kStrided) tiling.unroll = 1;
  // Every block of a group's kernel watches the flags, and at most one runs on a multiprocessor: so fewer, and larger.
  const bool grouped = problem.ranks > 1;
  tiling.groups = std::max(1, (grouped ? 8 : 4) / tiling.split);
  const int most_warps = tiling.rows == 32 ? kMostWarpsPerBlock / 2 : kMostWarpsPerBlock;
  while (grouped && blocks(problem, tiling) >= 2 * kEnoughBlocks && tiling.groups * tiling.split < most_warps)
    tiling.groups *= 2;
  return tiling;
}

Tiling generic_tiling(DType dtype) {
  if (dtype == DType::f32) return {.tensor_cores = false, .rows = 4, .batch = 4, .groups = 1, .split = 4, .unroll = 1};
  return {.tensor_cores = true, .rows = 16, .batch = 16, .groups = 1, .split = 8, .unroll = 1};
}

bool prefers_library(const Problem& problem) {
  const std::int64_t depth = problem.r * problem.h;
  const auto batch = static_cast<double>(problem.batch);
  const auto weight_bytes = static_cast<double>(problem.k * depth * size_of(problem.dtype));
  const bool large_batch = problem.batch > kLargestExactBatch;
  // Beyond this much arithmetic, a second launch costs less than our kernel's rereading of its operands.
  if (large_batch && batch * weight_bytes > 0x1p29) return true;
  if (problem.ranks > 1 || !(large_batch || problem.weight_is_matrix)) return false;

  // Adding up an output across lanes and warps costs our kernel as much as some hundreds of terms.
  const bool f32 = problem.dtype == DType::f32;
  const double terms = batch * static_cast<double>(problem.k) * static_cast<double>(depth + (f32 ? 512 : 256));
  const bool strided = problem.x_layout == abi::kStrided || problem.weight_layout == abi::kStrided;
  if (large_batch && terms > (f32 && strided ? 0x1p26 : 0x1p28)) return true;
  // Our blocks do not share a sum, so a few long rows leave most of the GPU idle. Sooner, if they load by the element.
  if (!f32 && depth > 16384 && problem.k <= 512) return true;
  if (large_batch) return !f32 && strided && depth > 1500 && problem.k >= 32;
  if (!f32 && strided && depth > 4096 && problem.batch >= 8) return true;
  if (strided) return weight_bytes > (problem.weight_layout == abi::kStrided ? 0x1p22 : 0x1p24);
  return problem.batch > 16 && weight_bytes > 0x1p26;
}

}  // namespace shapejit::detail::linear
