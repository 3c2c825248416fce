// Estimates in microseconds, fitted to the times of both plans at some hundreds of random shapes on Hopper. Each is
// off by about a quarter, so they choose well only where the choice matters.
#include "ops/gather_linear/costs.hpp"

#include <algorithm>
#include <cmath>

#include "core/numbers.hpp"
#include "ops/gather_linear/tiling.hpp"

namespace shapejit::detail::linear {
namespace {

constexpr std::int64_t kMultiprocessors = 132;  // of a large GPU; the card's own count must not shape a plan

// A warp waits for each round of loads. A multiprocessor works through its warps' chunks and partial sums.
struct DirectPrices {
  double launch, strided_row_in_round, round, chunk, strided_chunk, partial_sum;
};

struct LibraryPrices {
  double launch, packing, packed_weight_byte, root_of_depth, weight_byte, term, odd_size, small_batch;
};

constexpr DirectPrices kDirectF32{0.552, 0.0188, 0.217, 0.00374, 0.0044, 0.00137};
constexpr LibraryPrices kLibraryF32{0.947, 1.41, 1e-07, 0.179, 3.67e-07, 6.09e-08, 0, 0.296};
constexpr DirectPrices kDirectHalf{0.684, 0.00353, 0.136, 0.000734, 0.00183, 0.000105};
constexpr LibraryPrices kLibraryHalf{0.904, 1.4, 8.21e-07, 0.0736, 2.48e-07, 6.37e-09, 3.1, 0.349};

double real(std::int64_t count) { return static_cast<double>(count); }

double weight_bytes(const Problem& problem) { return real(problem.k * problem.r * problem.h * size_of(problem.dtype)); }

double direct_time(const Problem& problem) {
  const DirectPrices& price = problem.dtype == DType::f32 ? kDirectF32 : kDirectHalf;
  const Tiling tiling = choose_tiling(problem);
  const std::int64_t blocks = ceil_div(problem.k, tiling.block_rows()) * ceil_div(problem.batch, tiling.batch);
  const std::int64_t steps = steps_along_sum(problem, tiling.tensor_cores);
  const double tiles = real(ceil_div(blocks, kMultiprocessors) * tiling.groups);
  const double rounds = real(ceil_div(steps, std::int64_t{tiling.split} * tiling.unroll));
  const int strided_rows = (problem.weight_layout == abi::kStrided ? tiling.rows : 0) +
                           (problem.x_layout == abi::kStrided ? tiling.batch : 0);
  return price.launch + rounds * (price.round + strided_rows * price.strided_row_in_round) +
         tiles * real(steps) * ((tiling.rows + tiling.batch) * price.chunk + strided_rows * price.strided_chunk) +
         tiles * tiling.split * tiling.rows * tiling.batch * price.partial_sum;
}

double library_time(const Problem& problem) {
  const LibraryPrices& price = problem.dtype == DType::f32 ? kLibraryF32 : kLibraryHalf;
  const std::int64_t depth = problem.r * problem.h;
  double time = price.launch + std::sqrt(std::min(real(depth), 1024.0)) * price.root_of_depth +
                weight_bytes(problem) * price.weight_byte + real(problem.batch) * real(problem.k * depth) * price.term;
  if (!problem.x_is_matrix) time += price.packing;
  if (!problem.weight_is_matrix) time += price.packing + weight_bytes(problem) * price.packed_weight_byte;
  if ((depth | problem.k) % kPadElements != 0) time += price.odd_size;
  return time + (problem.batch <= kLargestExactBatch ? price.small_batch : 0);
}

}  // namespace

bool prefers_library(const Problem& problem) {
  // Beyond this much arithmetic, a second launch costs less than our kernel's rereading of its operands.
  if (problem.batch > kLargestExactBatch && real(problem.batch) * weight_bytes(problem) > 0x1p29) return true;
  if (problem.ranks > 1) return false;
  if (problem.x_layout != abi::kStrided && problem.weight_layout != abi::kStrided) {
    // Our kernel streams weights fastest for up to 16 rows, unless a few long sums leave most of the GPU idle.
    if (problem.batch <= 16 && problem.k >= problem.r * problem.h / 32) return false;
    // The estimates know little of weights that miss the L2.
    if (problem.batch > 16 && weight_bytes(problem) > 0x1p26) return true;
  }
  return direct_time(problem) > library_time(problem);
}

}  // namespace shapejit::detail::linear
