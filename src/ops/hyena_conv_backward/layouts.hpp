// Tensors in the terms that the kernels take, and the lists of work for those that multiply and add up.
#pragma once

#include "ops/hyena_conv/layouts.hpp"
#include "ops/hyena_conv_backward/operator.hpp"

namespace shapejit::detail::hyena_backward {

// Of [B, D, l], or with `channels_last` of [B, l, D]. They have null data without a tensor.
Rows rows_of(const std::optional<Tensor>& tensor, bool channels_last = false);

// Of filters or their gradient, from lag 0 on; and of biases or theirs.
Matrix taps_of(const std::optional<Tensor>& tensor, bool flipped);
Matrix biases_of(const std::optional<Tensor>& tensor, std::int64_t group_dim);

Matrix floats_at(void* data, std::int64_t row_stride, std::int64_t column_stride = 1);

// From a row on.
Matrix rows_from(Matrix matrix, std::int64_t row);

// Whether every `width` elements along time, or of a row's `length`, are an aligned pack. What is absent has them.
bool has_packs(const Rows& rows, DType dtype, const Extent& extent, std::int64_t width);
bool has_pairs(const Matrix& matrix, std::int64_t length);

Activations activations_of(const Rows& rows, DType dtype, const Extent& extent);

// Adds nothing if `out` is absent.
void add_product(Products& products, DType dtype, const Extent& extent, const Rows& out, const Rows& first,
                 const Rows& second = {});

// For two sums that have all but their slices. One with no place for its result is left out.
Sums sums_of(Sum taps, Sum biases);

}  // namespace shapejit::detail::hyena_backward
