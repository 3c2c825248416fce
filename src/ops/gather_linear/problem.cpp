#include <algorithm>
#include <bit>

#include "ops/gather_linear/operator.hpp"
#include "plan/layout.hpp"

namespace shapejit::detail::linear {
namespace {

constexpr std::int64_t kChunkBytes = 16;

void fill_args(const GatherLinear& call, const RankInfo& ranks, LaunchArgs& args) {
  const Dims& x = call.x.strides();
  const Dims& weight = call.weight.strides();
  const std::size_t last = x.size() - 1;
  const std::int64_t r = ranks.grouped ? ranks.ranks : call.x.sizes()[0];
  const std::int64_t b = call.out.sizes()[0], h = call.x.sizes()[last], k = call.out.sizes()[1];
  args.x = make_view(call.x.data(), {b, ranks.grouped ? 1 : r, h}, {x[last - 1], ranks.grouped ? 0 : x[0], x[last]});
  args.weight = make_view(call.weight.data(), {k, 1, r * h}, {weight[0], 0, weight[1]});
  args.bias =
      make_view(call.bias ? call.bias->data() : nullptr, {1, 1, k}, {0, 0, call.bias ? call.bias->strides()[0] : 1});
  args.out = make_view(call.out.data(), {b, 1, k}, {call.out.strides()[0], 0, call.out.strides()[1]});
  const std::int64_t in_chunk = call.x.dtype() == DType::f32 ? kChunkBytes / 4 : kChunkBytes / 2;
  const auto packed = [in_chunk](std::int64_t rows, std::int64_t shards, std::int64_t width) {
    return abi::View{nullptr, {rows, shards, width}, {(shards * width + in_chunk - 1) & -in_chunk, width, 1}};
  };
  args.packed_x = packed(b, r, h);
  args.packed_weight = packed(k, 1, r * h);
  args.packed_bias = packed(1, 1, k);
  args.packed_out = packed(b, 1, k);
}

// Whether the last two axes act as one, and the result is a matrix that cuBLASLt takes.
bool is_matrix(const abi::View& view, bool may_be_column_major) {
  constexpr std::int64_t kLargestStride = 0x7fffffff;
  if (view.stride[1] != view.size[2] * view.stride[2] || view.stride[0] > kLargestStride ||
      view.stride[2] > kLargestStride)
    return false;
  if (view.stride[2] == 1) return view.stride[0] >= view.size[1] * view.size[2];
  return may_be_column_major && view.stride[0] == 1 && view.stride[2] >= view.size[0];
}

// The largest power of two, up to a chunk, that divides the address of each row or column of a 16-bit matrix.
std::int64_t alignment_of(const abi::View& matrix) {
  const std::int64_t pitch = matrix.stride[2] == 1 ? matrix.stride[0] : matrix.stride[2];
  const std::int64_t bits = reinterpret_cast<std::intptr_t>(matrix.data) | 2 * pitch | kChunkBytes;
  return bits & -bits;
}

// cuBLASLt's fast 16-bit kernels need sizes that are whole chunks, and rows that start on one. They are about twice as
// fast as those for pairs of elements, and four times as fast as the rest. So a large product is worth padded copies of
// the operands that fall short, if it uses each copied element often enough.
void pad_if_worthwhile(Problem& problem, const LaunchArgs& args) {
  constexpr double kLeastTerms = 0x1p28;
  constexpr std::int64_t kMostCachedElements = 1 << 24;
  const std::int64_t depth = problem.r * problem.h;
  const bool whole_depth = depth % kPadElements == 0;
  const bool whole_k = problem.k % kPadElements == 0;
  const double terms = static_cast<double>(problem.batch) * static_cast<double>(problem.k * depth);
  if (terms < kLeastTerms || (!whole_depth && problem.ranks > 1)) return;

  const std::int64_t x = problem.x_is_matrix ? alignment_of(args.x) : kChunkBytes;
  const std::int64_t weight = problem.weight_is_matrix ? alignment_of(args.weight) : kChunkBytes;
  const std::int64_t out = problem.out_is_matrix ? alignment_of(args.out) : kChunkBytes;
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
  if (!whole_k || reinterpret_cast<std::intptr_t>(args.bias.data) % kChunkBytes != 0) problem.bias_is_vector = false;
}

}  // namespace

Problem prepare(const GatherLinear& call, const RankInfo& ranks, LaunchArgs& args) {
  fill_args(call, ranks, args);
  const auto [b, r, h] = args.packed_x.size;
  const DType dtype = call.x.dtype();
  const auto layout = [dtype](const abi::View& view) { return static_cast<std::uint8_t>(layout_of(view, dtype)); };
  const auto is_scattered = [dtype](const abi::View& view) {
    return std::abs(view.stride[2]) * size_of(dtype) >= kChunkBytes;
  };
  Problem problem{
      .r = r,
      .h = h,
      .k = call.out.sizes()[1],
      .batch = b <= kLargestExactBatch ? b : static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(b))),
      .ranks = static_cast<std::int16_t>(ranks.ranks),
      .dtype = dtype,
      .x_layout = layout(args.x),
      .weight_layout = layout(args.weight),
      .out_layout = layout(args.out),
      .x_is_scattered = is_scattered(args.x),
      .weight_is_scattered = is_scattered(args.weight),
      .bias = call.bias.has_value(),
      .one_piece = ranks.ranks == 1 || b * h * size_of(dtype) <= ranks.slot_bytes,
      .out_overlaps = call.out.may_overlap(call.x) || call.out.may_overlap(call.weight) ||
                      (call.bias && call.out.may_overlap(*call.bias)),
      .x_is_matrix = is_matrix(args.x, true),
      .weight_is_matrix = is_matrix(args.weight, true),
      .bias_is_vector = args.bias.stride[2] == 1,
      .out_is_matrix = is_matrix(args.out, false),
      .padded = false};
  if (b > 2 * kLargestExactBatch && dtype != DType::f32) pad_if_worthwhile(problem, args);
  return problem;
}

}  // namespace shapejit::detail::linear
