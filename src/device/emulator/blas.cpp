#include "common/emulator/half.hpp"
#include "core/error.hpp"
#include "device/emulator/context.hpp"

namespace shapejit::detail::emulated {
namespace {

float load(const void* data, DType dtype, std::int64_t index) {
  if (dtype == DType::f32) return static_cast<const float*>(data)[index];
  const std::uint16_t bits = static_cast<const std::uint16_t*>(data)[index];
  return dtype == DType::bf16 ? emulator::from_bf16(bits) : emulator::from_f16(bits);
}

void store(void* data, DType dtype, std::int64_t index, float value) {
  if (dtype == DType::f32) {
    static_cast<float*>(data)[index] = value;
  } else {
    static_cast<std::uint16_t*>(data)[index] =
        dtype == DType::bf16 ? emulator::to_bf16(value) : emulator::to_f16(value);
  }
}

std::vector<float> rows_of(const Matrix& matrix, DType dtype) {
  std::vector<float> values;
  values.reserve(static_cast<std::size_t>(matrix.rows * matrix.columns));
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    for (std::int64_t column = 0; column < matrix.columns; ++column) {
      values.push_back(load(matrix.data, dtype, row * matrix.row_stride + column * matrix.column_stride));
    }
  }
  return values;
}

bool row_major(const Matrix& matrix) { return matrix.column_stride == 1 && matrix.row_stride >= matrix.columns; }
bool column_major(const Matrix& matrix) { return matrix.row_stride == 1 && matrix.column_stride >= matrix.rows; }
bool is_matrix(const Matrix& matrix) { return matrix.column_stride == 1 ? row_major(matrix) : column_major(matrix); }

}  // namespace

void matmul(const Matmul& product) {
  if (!row_major(product.out) || !is_matrix(product.x) || !is_matrix(product.weight))
    fail(ErrorKind::device, "cuBLASLt would not take these strides");
  const std::vector<float> x = rows_of(product.x, product.dtype);
  const std::vector<float> weight = rows_of(product.weight, product.dtype);
  const std::int64_t depth = product.x.columns;
  for (std::int64_t row = 0; row < product.out.rows; ++row) {
    for (std::int64_t column = 0; column < product.out.columns; ++column) {
      const float* left = x.data() + row * depth;
      const float* right = weight.data() + column * depth;
      double sum = product.bias == nullptr ? 0 : load(product.bias, product.dtype, column);
      for (std::int64_t i = 0; i < depth; ++i) sum += static_cast<double>(left[i]) * right[i];
      store(product.out.data, product.dtype, row * product.out.row_stride + column, static_cast<float>(sum));
    }
  }
}

}  // namespace shapejit::detail::emulated
