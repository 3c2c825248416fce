#include "ops/hyena_conv_backward/layouts.hpp"

#include "core/numbers.hpp"
#include "plan/layout.hpp"

namespace shapejit::detail::hyena_backward {
namespace {

constexpr std::int64_t kChunkBytes = 16;

std::int64_t element_bytes(const Matrix& matrix) { return matrix.element == abi::Element::f32 ? 4 : 2; }

// `steps` is all that must be a multiple of `width`, or-ed together.
bool is_aligned(const void* data, std::int64_t bytes, std::int64_t steps, std::int64_t width) {
  return steps % width == 0 && reinterpret_cast<std::intptr_t>(data) % (width * bytes) == 0;
}

}  // namespace

Rows rows_of(const std::optional<Tensor>& tensor, bool channels_last) {
  if (!tensor) return {};
  const Dims& strides = tensor->strides();
  return {tensor->data(), strides[0], strides[channels_last ? 2 : 1], strides[channels_last ? 1 : 2]};
}

Matrix taps_of(const std::optional<Tensor>& tensor, bool flipped) {
  if (!tensor || tensor->elements() == 0) return {};
  const std::int64_t stride = tensor->strides()[1];
  const std::int64_t last = (tensor->sizes()[1] - 1) * stride * size_of(tensor->dtype());
  return {.data = static_cast<char*>(tensor->data()) + (flipped ? last : 0),
          .row_stride = tensor->strides()[0],
          .column_stride = flipped ? -stride : stride,
          .element = element_of(tensor->dtype())};
}

Matrix biases_of(const std::optional<Tensor>& tensor, std::int64_t group_dim) {
  if (!tensor || tensor->elements() == 0) return {};
  return {tensor->data(), group_dim * tensor->strides()[0], tensor->strides()[0], element_of(tensor->dtype())};
}

Matrix floats_at(void* data, std::int64_t row_stride, std::int64_t column_stride) {
  return {data, row_stride, column_stride, abi::Element::f32};
}

Matrix rows_from(Matrix matrix, std::int64_t row) {
  if (matrix.data != nullptr)
    matrix.data = static_cast<char*>(matrix.data) + row * matrix.row_stride * element_bytes(matrix);
  return matrix;
}

bool has_packs(const Rows& rows, DType dtype, const Extent& extent, std::int64_t width) {
  return rows.data == nullptr ||
         (rows.time_stride == 1 &&
          is_aligned(rows.data, size_of(dtype), rows.batch_stride | rows.channel_stride | extent.chunk_length, width));
}

bool has_pairs(const Matrix& matrix, std::int64_t length) {
  return matrix.data == nullptr ||
         (matrix.column_stride == 1 && is_aligned(matrix.data, element_bytes(matrix), matrix.row_stride | length, 2));
}

Activations activations_of(const Rows& rows, DType dtype, const Extent& extent) {
  const std::int64_t width = kChunkBytes / size_of(dtype);
  if (has_packs(rows, dtype, extent, width)) return {rows, Access::time_chunks};
  if (rows.channel_stride == 1 &&
      is_aligned(rows.data, size_of(dtype), rows.batch_stride | rows.time_stride | extent.channels, width))
    return {rows, Access::channel_chunks};
  const bool channels_first = rows.channel_stride != 0 && std::abs(rows.channel_stride) < std::abs(rows.time_stride);
  return {rows, channels_first ? Access::channels_first : Access::time_first};
}

void add_product(Products& products, DType dtype, const Extent& extent, const Rows& out, const Rows& first,
                 const Rows& second) {
  if (out.data == nullptr) return;
  products.channels = extent.channels;
  products.length = extent.chunks * extent.chunk_length;
  const Extent joined{extent.batch, extent.channels, 1, products.length};
  products.list[products.count++] = {activations_of(out, dtype, joined), activations_of(first, dtype, joined),
                                     activations_of(second, dtype, joined)};
  products.jobs += extent.batch * ceil_div(extent.channels * size_of(dtype), kProductRowBytes) *
                   ceil_div(products.length, kProductSamples);
}

Sums sums_of(Sum taps, Sum biases) {
  constexpr std::int64_t kEnoughThreads = 1 << 17;
  for (Sum* sum : {&taps, &biases}) {
    if (sum->to.data == nullptr) sum->count = 0;
    while (sum->count << sum->slice_bits < kEnoughThreads && 8U << sum->slice_bits <= sum->terms &&
           1 << sum->slice_bits < kSumThreads)
      ++sum->slice_bits;
  }
  return {.list = {taps, biases}, .jobs = jobs_of(taps) + jobs_of(biases)};
}

}  // namespace shapejit::detail::hyena_backward
