// Estimates in microseconds, fitted to the times of every method at 6,000 random shapes on an H100 and an H200, and
// then adjusted to make a choice that loses to PyTorch rare. They therefore flatter the library, which seldom loses by
// much. Each is off by about a fifth, so they choose well only where the choice matters.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/numbers.hpp"
#include "ops/gather_linear/operator.hpp"

namespace shapejit::detail::linear {
namespace {

// Of a large GPU; the card's own figures must not shape a plan.
constexpr std::int64_t kMultiprocessors = 132;
constexpr double kCachedBytes = 0x1p25;

struct KernelPrices {
  double launch;
  double round, strided_row_in_round, scattered_row_in_round;  // a warp waits for each round of loads
  // A multiprocessor works through its warps' steps, row by row, and their partial sums.
  double weight_row, x_row, uneven_row, strided_row, scattered_row, partial_sum;
  double weight_byte, uncached_weight_byte;
  double packing, packed_x_element;
};

struct LibraryPrices {
  double launch, root_of_depth, term, x_element, out_element;
  double weight_byte, uncached_weight_byte;
  double packing_x, packing_weight, packed_weight_byte;
  double unaligned_root_of_depth, unaligned_weight_byte;
  double odd_term;  // where it cannot even load pairs of elements
};

constexpr KernelPrices kMma{0.599,  0.179, 0.00468, 0,       8.64e-4, 8.48e-4, 1.88e-4,
                            0.0021, 0,     6.11e-5, 7.92e-8, 5.97e-8, 0.754,   1.98e-6};
constexpr KernelPrices kFmaHalf{0.299,   0.398, 0.0465,  0.14,    0.00586, 0.00169, 0,
                                0.00123, 0.094, 0.00338, 5.69e-8, 1.16e-7, 0.654,   8.05e-6};
constexpr KernelPrices kFmaF32{0.443,   0.0928, 0.0124,  0.0467,  0.00543, 0.00106, 4.91e-4,
                               7.16e-4, 0.0364, 0.00262, 2.27e-8, 1.98e-7, 0.709,   2.78e-6};
constexpr LibraryPrices kLibraryHalf{1.3,  0.0435, 1.54e-9, 7.80e-7, 5.45e-7, 9.77e-8, 1.21e-7,
                                     1.21, 0.876,  4.70e-7, 0.081,   3.15e-7, 3.74e-8};
constexpr LibraryPrices kLibraryF32{2.09, 0.0577, 5.25e-8, 2.40e-6, 0, 1.55e-7, 2.55e-7,
                                    1.57, 0.284,  6.94e-7, 0,       0, 8.91e-9};

double real(std::int64_t count) { return static_cast<double>(count); }

std::int64_t row_bytes(const Problem& problem) { return problem.r * problem.h * size_of(problem.dtype); }

double weight_bytes(const Problem& problem) { return real(problem.k) * real(row_bytes(problem)); }

const KernelPrices& prices_of(const Problem& problem, const Tiling& tiling) {
  if (tiling.tensor_cores) return kMma;
  return problem.dtype == DType::f32 ? kFmaF32 : kFmaHalf;
}

double kernel_time(const Problem& problem, const Tiling& tiling) {
  const KernelPrices& price = prices_of(problem, tiling);
  const std::int64_t steps = steps_along_sum(problem, tiling.tensor_cores);
  const double rounds = real(ceil_div(steps, std::int64_t{tiling.split} * tiling.unroll));
  const double tiles = real(ceil_div(blocks_of(problem, tiling), kMultiprocessors) * tiling.groups);

  const auto rows = [&](bool of_weight, bool of_x) {
    return (of_weight ? tiling.rows : 0) + (of_x ? tiling.batch : 0);
  };
  // If either operand is strided, the FMA tile reads both element by element.
  const bool both = !tiling.tensor_cores && is_strided(problem);
  const bool weight_is_strided = problem.weight_layout == abi::kStrided;
  const int strided = rows(both || weight_is_strided, both || problem.x_layout == abi::kStrided);
  const int scattered = rows(problem.weight_is_scattered, problem.x_is_scattered);
  const int uneven = rows(!weight_is_strided && row_bytes(problem) % 64 != 0, false);

  const double round = price.round + strided * price.strided_row_in_round + scattered * price.scattered_row_in_round;
  const double step = tiling.rows * price.weight_row + tiling.batch * price.x_row + uneven * price.uneven_row +
                      strided * price.strided_row + scattered * price.scattered_row;
  const double tile = real(steps) * step + tiling.split * tiling.rows * tiling.batch * price.partial_sum;
  const double bytes = weight_bytes(problem);
  return price.launch + rounds * round + tiles * tile +
         bytes * (price.weight_byte + (bytes > kCachedBytes ? price.uncached_weight_byte : 0));
}

Choice best_tiling(Problem problem, Method method) {
  if (method == Method::packed) {
    problem.x_layout = abi::kAligned;
    problem.x_is_scattered = false;
  }
  const auto choice = [&](bool tensor_cores) {
    const Tiling tiling = choose_tiling(problem, tensor_cores);
    const KernelPrices& price = prices_of(problem, tiling);
    const double packing = price.packing + real(problem.batch) * real(problem.r * problem.h) * price.packed_x_element;
    return Choice{method, tiling, kernel_time(problem, tiling) + (method == Method::packed ? packing : 0)};
  };
  if (problem.dtype == DType::f32) return choice(false);
  // The estimates know nothing of a group's larger blocks.
  if (problem.ranks > 1) return choice(true);
  return std::ranges::min({choice(true), choice(false)}, {}, &Choice::microseconds);
}

double library_time(const Problem& problem) {
  const LibraryPrices& price = problem.dtype == DType::f32 ? kLibraryF32 : kLibraryHalf;
  const std::int64_t depth = problem.r * problem.h;
  const double root = std::sqrt(std::min(real(depth), 1024.0));
  const double bytes = weight_bytes(problem);
  const double row =
      real(problem.k) * real(depth) * price.term + real(depth) * price.x_element + real(problem.k) * price.out_element;
  double time = price.launch + root * price.root_of_depth + real(problem.batch) * row +
                bytes * (price.weight_byte + (bytes > 1.25 * kCachedBytes ? price.uncached_weight_byte : 0));
  if (!problem.x_is_matrix) time += price.packing_x;
  if (!problem.weight_is_matrix) time += price.packing_weight + bytes * price.packed_weight_byte;

  const bool misplaced =
      (problem.x_is_matrix && problem.x_layout == abi::kStrided && !problem.x_is_scattered) ||
      (problem.weight_is_matrix && problem.weight_layout == abi::kStrided && !problem.weight_is_scattered);
  if (misplaced || (depth | problem.k) % kPadElements != 0)
    time += root * price.unaligned_root_of_depth + bytes * price.unaligned_weight_byte;
  if ((depth | problem.k) % 2 != 0 || (misplaced && depth % kPadElements == 0))
    time += real(problem.batch) * real(problem.k) * real(depth) * price.odd_term;
  return time;
}

// The estimate, except where rules know better.
double library_rank(const Problem& problem, const Tiling& direct) {
  constexpr double kFirst = 0;
  constexpr double kLast = std::numeric_limits<double>::infinity();
  // Beyond this much arithmetic, a second launch costs less than our kernel's rereading of its operands.
  if (problem.batch > kLargestExactBatch && real(problem.batch) * weight_bytes(problem) > 0x1p29) return kFirst;
  if (problem.ranks > 1) return kLast;
  if (!is_strided(problem) && weight_bytes(problem) > 2 * kCachedBytes) {
    if (problem.batch > 16) return kFirst;
    // Our kernel streams weights from memory fastest, if its blocks load the multiprocessors evenly.
    const std::int64_t blocks = blocks_of(problem, direct);
    if (real(ceil_div(blocks, kMultiprocessors) * kMultiprocessors) <= 1.08 * real(blocks)) return kLast;
  }
  return library_time(problem);
}

}  // namespace

std::vector<Choice> ranked_choices(const Problem& problem) {
  const Choice direct = best_tiling(problem, Method::direct);
  std::vector<Choice> choices{direct};
  if (problem.ranks == 1 && problem.x_layout == abi::kStrided) choices.push_back(best_tiling(problem, Method::packed));
  if (std::max({problem.batch, problem.r * problem.h, problem.k}) <= 0x7fffffff)
    choices.push_back({Method::library, {}, library_rank(problem, direct.tiling)});
  std::ranges::sort(choices, {}, [](const Choice& each) { return std::pair(each.microseconds, each.method); });
  return choices;
}

}  // namespace shapejit::detail::linear
