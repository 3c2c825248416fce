#include "ops/gather_linear/problem.hpp"

#include <algorithm>
#include <bit>

#include "core/error.hpp"
#include "ops/checks.hpp"
#include "ops/layout.hpp"

namespace shapejit::detail::linear {
namespace {

constexpr const char* kName = "gather_linear";

struct Sizes {
  std::int64_t r, b, h, k;
};

Sizes check_sizes(const GatherLinear& call, const Team& team) {
  const Dims& x = call.x.sizes();
  if (x.size() != (team.grouped ? 2 : 3)) {
    reject("{}: x is {}, but must be {}", kName, to_string(x),
           team.grouped ? "this rank's [B, H], since there is a group" : "[R, B, H], since there is no group");
  }
  const std::int64_t r = team.grouped ? team.ranks : x[0];
  const std::int64_t b = x[x.size() - 2];
  const std::int64_t h = x[x.size() - 1];
  const Dims& weight = call.weight.sizes();
  if (weight.size() != 2 || weight[1] != r * h) {
    reject("{}: weight is {}, but x {}{} needs [K, {}]", kName, to_string(weight), to_string(x),
           team.grouped ? text(" on {} ranks", r) : "", r * h);
  }
  const std::int64_t k = weight[0];
  if (call.bias && (call.bias->sizes().size() != 1 || call.bias->sizes()[0] != k)) {
    reject("{}: bias is {}, but weight {} needs [{}]", kName, to_string(call.bias->sizes()), to_string(weight), k);
  }
  const Dims& out = call.out.sizes();
  if (out.size() != 2 || out[0] != b || out[1] != k) {
    reject("{}: out is {}, but x {} and weight {} need [{}, {}]", kName, to_string(out), to_string(x),
           to_string(weight), b, k);
  }
  return {.r = r, .b = b, .h = h, .k = k};
}

void check_tensors(const GatherLinear& call) {
  const Named x{"x", call.x};
  const DType dtype = call.x.dtype();
  if (dtype != DType::f32 && dtype != DType::bf16 && dtype != DType::f16)
    reject("{}: x is {}, but must be f32, bf16 or f16", kName, to_string(dtype));
  check_address(kName, x);
  check_like(kName, {"weight", call.weight}, x);
  if (call.bias) check_like(kName, {"bias", *call.bias}, x);
  check_like(kName, {"out", call.out}, x);
}

constexpr std::int64_t kChunkBytes = 16;

struct Strides {
  std::int64_t x_shard, x_row, x_column, weight_row, weight_column, bias, out_row, out_column;
};

void fill_frame(Frame& frame, const GatherLinear& call, const Team& team, const Sizes& sizes, const Strides& strides) {
  const auto [r, b, h, k] = sizes;
  frame.x = make_view(call.x.data(), {b, team.grouped ? 1 : r, h}, {strides.x_row, strides.x_shard, strides.x_column});
  frame.weight = make_view(call.weight.data(), {k, 1, r * h}, {strides.weight_row, 0, strides.weight_column});
  frame.bias = make_view(call.bias ? call.bias->data() : nullptr, {1, 1, k}, {0, 0, strides.bias});
  frame.out = make_view(call.out.data(), {b, 1, k}, {strides.out_row, 0, strides.out_column});
  const std::int64_t in_chunk = call.x.dtype() == DType::f32 ? kChunkBytes / 4 : kChunkBytes / 2;
  const auto packed = [in_chunk](std::int64_t rows, std::int64_t shards, std::int64_t width) {
    return abi::View{nullptr, {rows, shards, width}, {(shards * width + in_chunk - 1) & -in_chunk, width, 1}};
  };
  frame.packed_x = packed(b, r, h);
  frame.packed_weight = packed(k, 1, r * h);
  frame.packed_bias = packed(1, 1, k);
  frame.packed_out = packed(b, 1, k);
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

Problem describe(const GatherLinear& call, const Team& team, const Sizes& sizes, const Strides& strides, Frame& frame) {
  fill_frame(frame, call, team, sizes, strides);
  const DType dtype = call.x.dtype();
  const auto layout = [dtype](const abi::View& view) { return static_cast<std::uint8_t>(layout_of(view, dtype)); };
  const auto is_scattered = [dtype](const abi::View& view) {
    return std::abs(view.stride[2]) * size_of(dtype) >= kChunkBytes;
  };
  Problem problem{.r = sizes.r,
                  .h = sizes.h,
                  .k = sizes.k,
                  .batch = sizes.b <= kLargestExactBatch
                               ? sizes.b
                               : static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(sizes.b))),
                  .ranks = static_cast<std::int16_t>(team.ranks),
                  .dtype = dtype,
                  .x_layout = layout(frame.x),
                  .weight_layout = layout(frame.weight),
                  .out_layout = layout(frame.out),
                  .x_is_scattered = is_scattered(frame.x),
                  .weight_is_scattered = is_scattered(frame.weight),
                  .bias = call.bias.has_value(),
                  .one_piece = team.ranks == 1 || sizes.b * sizes.h * size_of(dtype) <= team.slot_bytes,
                  .out_overlaps = may_overlap(call.out, call.x) || may_overlap(call.out, call.weight) ||
                                  (call.bias && may_overlap(call.out, *call.bias)),
                  .x_is_matrix = is_matrix(frame.x, true),
                  .weight_is_matrix = is_matrix(frame.weight, true),
                  .bias_is_vector = frame.bias.stride[2] == 1,
                  .out_is_matrix = is_matrix(frame.out, false),
                  .padded = false};
  if (sizes.b > 2 * kLargestExactBatch && dtype != DType::f32) pad_if_worthwhile(problem, frame);
  return problem;
}

[[gnu::flatten, gnu::noinline]] Problem describe_views(const GatherLinear& call, const Team& team, Sizes sizes,
                                                       Frame& frame) {
  check_writable_matrix(kName, {"out", call.out});
  const Dims& x = call.x.strides();
  const Dims& weight = call.weight.strides();
  const Dims& out = call.out.strides();
  return describe(call, team, sizes,
                  {.x_shard = team.grouped ? 0 : x[0],
                   .x_row = x[x.size() - 2],
                   .x_column = x[x.size() - 1],
                   .weight_row = weight[0],
                   .weight_column = weight[1],
                   .bias = call.bias ? call.bias->strides()[0] : 1,
                   .out_row = out[0],
                   .out_column = out[1]},
                  frame);
}

}  // namespace

[[gnu::flatten, gnu::hot]] Problem make_problem(const GatherLinear& call, const Team& team, Frame& frame) {
  const Sizes sizes = check_sizes(call, team);
  check_tensors(call);
  const auto [r, b, h, k] = sizes;
  if (!call.x.is_contiguous() || !call.weight.is_contiguous() || !call.out.is_contiguous() ||
      (call.bias && !call.bias->is_contiguous()) || r < 1 || b < 1 || h < 2 || k < 2) [[unlikely]]
    return describe_views(call, team, sizes, frame);
  // The usual call. With the strides known, most of the work folds away.
  return describe(call, team, sizes,
                  {.x_shard = b * h,
                   .x_row = h,
                   .x_column = 1,
                   .weight_row = r * h,
                   .weight_column = 1,
                   .bias = 1,
                   .out_row = k,
                   .out_column = 1},
                  frame);
}

}  // namespace shapejit::detail::linear
