#include "ops/gather_linear/padding.hpp"

#include <algorithm>

namespace shapejit::detail::linear {
namespace {

// The largest power of two, up to a chunk, that divides the address of each row or column of a 16-bit matrix.
std::int64_t alignment_of(const abi::View& matrix) {
  const std::int64_t pitch = matrix.stride[2] == 1 ? matrix.stride[0] : matrix.stride[2];
  const std::int64_t bits = reinterpret_cast<std::intptr_t>(matrix.data) | 2 * pitch | kChunkBytes;
  return bits & -bits;
}

}  // namespace

[[gnu::noinline]] void pad_if_worthwhile(Problem& problem, const Frame& frame) {
  constexpr double kLeastTerms = 0x1p28;
  constexpr std::int64_t kMostCachedElements = 1 << 24;
  const std::int64_t depth = problem.r * problem.h;
  const bool whole_depth = depth % kPadElements == 0;
  const bool whole_k = problem.k % kPadElements == 0;
  const double terms = static_cast<double>(problem.batch) * static_cast<double>(problem.k * depth);
  if (terms < kLeastTerms || (!whole_depth && problem.ranks > 1)) return;

  const std::int64_t x = problem.x_is_matrix ? alignment_of(frame.x) : kChunkBytes;
  const std::int64_t weight = problem.weight_is_matrix ? alignment_of(frame.weight) : kChunkBytes;
  const std::int64_t out = problem.out_is_matrix ? alignment_of(frame.out) : kChunkBytes;
  const bool copies_x = problem.x_is_matrix && (!whole_depth || x < kChunkBytes);
  const bool copies_weight = problem.weight_is_matrix && (!whole_depth || !whole_k || weight < kChunkBytes);
  const bool copies_out = problem.out_is_matrix && (!whole_k || out < kChunkBytes);
  const bool in_pairs = (depth | problem.k) % 2 == 0 && std::min({x, weight, out}) >= 4;
  const std::int64_t least_uses = in_pairs ? 256 : 64;
  if (copies_x && problem.batch * depth > kMostCachedElements && problem.k < least_uses) return;
  if (copies_weight && problem.k * depth > kMostCachedElements && problem.batch < least_uses) return;
  if (copies_out && depth < (in_pairs ? 384 : 256)) return;

  problem.padded = !whole_depth || !whole_k;
  if (copies_x) problem.x_is_matrix = false;
  if (copies_weight) problem.weight_is_matrix = false;
  if (copies_out) problem.out_is_matrix = false;
  if (!whole_k || reinterpret_cast<std::intptr_t>(frame.bias.data) % kChunkBytes != 0) problem.bias_is_vector = false;
}

}  // namespace shapejit::detail::linear
