// Views of the caller's memory. shapejit never owns a tensor.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "shapejit/element_types.hpp"
#include "shapejit/export.hpp"

struct CUstream_st;

namespace shapejit {

// A cudaStream_t or CUstream. Null is the legacy default stream.
using Stream = CUstream_st*;

// Where memory lives. The emulator works on host memory, and GPUs on their own.
struct Device {
  enum class Kind : std::uint8_t { cuda, host };

  Kind kind = Kind::cuda;
  int index = 0;

  static constexpr Device cuda(int index = 0) { return {.kind = Kind::cuda, .index = index}; }
  static constexpr Device host() { return {.kind = Kind::host, .index = 0}; }
  bool operator==(const Device&) const = default;
};

SHAPEJIT_API std::string to_string(Device device);

// Sizes or strides, from a braced list or any contiguous range of int64_t.
class SHAPEJIT_API Dims {
 public:
  static constexpr std::size_t kMax = 8;

  Dims() = default;
  Dims(std::span<const std::int64_t> values);
  Dims(std::initializer_list<std::int64_t> values) : Dims(std::span(values.begin(), values.size())) {}

  [[nodiscard]] std::size_t size() const { return count_; }
  [[nodiscard]] const std::int64_t* begin() const { return values_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return begin() + count_; }
  std::int64_t operator[](std::size_t axis) const { return values_[axis]; }
  std::int64_t& operator[](std::size_t axis) { return values_[axis]; }
  bool operator==(const Dims&) const = default;

 private:
  std::array<std::int64_t, kMax> values_{};
  std::size_t count_ = 0;
};

SHAPEJIT_API std::string to_string(const Dims& dims);

// In row-major order.
SHAPEJIT_API Dims contiguous_strides(const Dims& sizes);

namespace detail {

// What a warm call compares of a tensor. It is worked out with the rest of the view, which serves many calls.
struct TensorSummary {
  std::uint64_t traits = 0;  // odd: the type, the device, the number of axes, the alignment, and what `sizes` holds
  std::uint64_t sizes = 0;   // 16 bits each, if it is whole

  // Whether it says all of the layout: the tensor is contiguous, with at most four axes, each shorter than 65,536.
  [[nodiscard]] bool is_whole() const { return (traits & kWhole) != 0; }

  static constexpr std::uint64_t kWhole = 2;
};

}  // namespace detail

class SHAPEJIT_API Tensor {
 public:
  // Contiguous, in row-major order.
  Tensor(const void* data, DType dtype, const Dims& sizes, Device device);

  // Strides count elements, and may be zero or negative. That of an axis of size 0 or 1 reads back as 0.
  Tensor(const void* data, DType dtype, const Dims& sizes, const Dims& strides, Device device);

  [[nodiscard]] void* data() const { return data_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] const Dims& sizes() const { return sizes_; }
  [[nodiscard]] const Dims& strides() const { return strides_; }
  [[nodiscard]] std::int64_t elements() const { return elements_; }

  // In row-major order. The strides of axes of size 0 or 1 do not count.
  [[nodiscard]] bool is_contiguous() const { return contiguous_; }

  // Whether the address ranges of two tensors meet. Interleaved views count, though they share no element.
  [[nodiscard]] bool may_overlap(const Tensor& other) const { return begin_ < other.end_ && other.begin_ < end_; }

  [[nodiscard]] const detail::TensorSummary& summary() const { return summary_; }

 private:
  void* data_;
  std::uintptr_t begin_ = 0, end_ = 0;
  detail::TensorSummary summary_;
  DType dtype_;
  bool contiguous_ = true;
  Device device_;
  Dims sizes_;
  Dims strides_;
  std::int64_t elements_;
};

}  // namespace shapejit
