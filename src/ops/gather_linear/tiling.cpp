#include <algorithm>
#include <bit>

#include "core/numbers.hpp"
#include "ops/gather_linear/operator.hpp"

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

Tiling mma_tiling(const Problem& problem) {
  Tiling tiling{.tensor_cores = true,
                .rows = 16,
                .batch = power_above(problem.batch, 8, 32),
                .groups = 1,
                .split = 1,
                .unroll = 1};
  while (blocks_of(problem, tiling) < kEnoughBlocks && tiling.batch > 8) tiling.batch /= 2;
  // Taller tiles read x half as often.
  if (tiling.batch == 32 && blocks_of(problem, tiling) >= (problem.batch > 32 ? 2 : 4) * kEnoughBlocks)
    tiling.rows = 32;

  // The larger a tile, the more registers it takes, and the fewer warps a GPU holds.
  const std::int64_t resident_warps = tiling.batch == 8 ? 4096 : tiling.rows == 16 ? 2048 : 1024;
  const int deepest = tiling.batch == 16 || tiling.rows == 32 || blocks_of(problem, tiling) < kEnoughBlocks ? 4 : 2;
  const std::int64_t steps = steps_along_sum(problem, true);
  tiling.split = std::min(power_below(resident_warps / blocks_of(problem, tiling), 4, kMostWarpsPerBlock),
                          power_above(is_strided(problem) ? steps : steps / 2, 1, kMostWarpsPerBlock));
  tiling.unroll = power_above(ceil_div(steps, tiling.split), 1, deepest);
  return tiling;
}

Tiling fma_tiling(const Problem& problem) {
  const int largest_batch = problem.dtype == DType::f32 ? 8 : 4;
  Tiling tiling{.tensor_cores = false,
                .rows = 4,
                .batch = power_above(problem.batch, 1, largest_batch),
                .groups = 1,
                .split = 1,
                .unroll = 1};
  while (blocks_of(problem, tiling) < kEnoughBlocks && std::max(tiling.rows, tiling.batch) > 1) {
    (tiling.batch > tiling.rows ? tiling.batch : tiling.rows) /= 2;
  }
  const bool largest = tiling.batch == largest_batch;
  const std::int64_t steps = steps_along_sum(problem, false);
  tiling.split =
      power_below((largest ? 2048 : 4096) / blocks_of(problem, tiling), 1, power_above(steps, 1, kMostWarpsPerBlock));
  tiling.unroll = power_above(ceil_div(steps, tiling.split), 1, largest ? 1 : tiling.batch == 1 ? 4 : 2);
  return tiling;
}

}  // namespace

std::int64_t blocks_of(const Problem& problem, const Tiling& tiling) {
  return ceil_div(problem.k, tiling.block_rows()) * ceil_div(problem.batch, tiling.batch);
}

std::int64_t steps_along_sum(const Problem& problem, bool tensor_cores) {
  const int lanes = tensor_cores ? 4 : 32;
  return ceil_div(problem.r * problem.h * size_of(problem.dtype), 16 * lanes);
}

Tiling choose_tiling(const Problem& problem, bool tensor_cores) {
  Tiling tiling = tensor_cores ? mma_tiling(problem) : fma_tiling(problem);
  // A chunk gathered element by element is many loads already.
  if (is_strided(problem)) tiling.unroll = 1;
  // Every block of a group's kernel watches the flags, and at most one runs on a multiprocessor: so fewer, and larger.
  const bool grouped = problem.ranks > 1;
  tiling.groups = std::max(1, (grouped ? 8 : 4) / tiling.split);
  const int most_warps = tiling.rows == 32 ? kMostWarpsPerBlock / 2 : kMostWarpsPerBlock;
  while (grouped && blocks_of(problem, tiling) >= 2 * kEnoughBlocks && tiling.groups * tiling.split < most_warps)
    tiling.groups *= 2;
  return tiling;
}

Tiling generic_tiling(DType dtype) {
  if (dtype == DType::f32) return {.tensor_cores = false, .rows = 4, .batch = 4, .groups = 1, .split = 4, .unroll = 1};
  return {.tensor_cores = true, .rows = 16, .batch = 16, .groups = 1, .split = 8, .unroll = 1};
}

}  // namespace shapejit::detail::linear
