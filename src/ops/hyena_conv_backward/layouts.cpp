#include "ops/hyena_conv_backward/layouts.hpp"

#include "core/numbers.hpp"
#include "plan/layout.hpp"

namespace shapejit::detail::hyena_backward {
namespace {

constexpr std::int64_t kChunkBytes = 16;

std::int64_t element_bytes(const Matrix& matrix) { return matrix.element == abi::Element::f32 ? 4 : 2; }

}  // namespace

Rows rows_of(const std::optional<Tensor>& tensor, bool channels_last) {
  return tensor ? hyena::rows_of(*tensor, channels_last) : Rows();
}

Matrix taps_of(const std::optional<Tensor>& tensor, bool flipped) {
  if (!tensor || tensor->elements() == 0) return {};
  const hyena::Lags lags = hyena::lags_of(*tensor, flipped);
  return {lags.first, tensor->strides()[0], lags.stride, element_of(tensor->dtype())};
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
  return rows.data == nullptr || hyena::has_time_packs(rows, dtype, extent.chunk_length, width);
}

bool has_pairs(const Matrix& matrix, std::int64_t length) {
  return matrix.data == nullptr ||
         hyena::has_packs(matrix.data, element_bytes(matrix), matrix.column_stride, matrix.row_stride | length, 2);
}

Activations activations_of(const Rows& rows, DType dtype, const Extent& extent) {
  const std::int64_t width = kChunkBytes / size_of(dtype);
  if (has_packs(rows, dtype, extent, width)) return {rows, Access::time_chunks};
  if (hyena::has_channel_packs(rows, dtype, extent.channels, width)) return {rows, Access::channel_chunks};
  return {rows, hyena::has_channels_first(rows) ? Access::channels_first : Access::time_first};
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
