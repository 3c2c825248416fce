// Host arrays put on the device as the kinds of view that users hold.
#pragma once

#include <random>

#include "shapejit/shapejit.hpp"

namespace shapejit::testing {

enum class View : std::uint8_t {
  contiguous,
  padded,       // each axis is a slice of a longer one, and rows start 16 bytes apart or a multiple
  shifted,      // contiguous, but one element past an aligned address
  every_other,  // along every axis
  transposed,   // the first axis is innermost
  reversed,     // negative strides
};
inline constexpr std::array kViews{View::contiguous,  View::padded,     View::shifted,
                                   View::every_other, View::transposed, View::reversed};

inline constexpr std::array kFloatTypes{DType::f32, DType::bf16, DType::f16};

// Normally distributed.
Array random_array(std::mt19937_64& random, DType dtype, const Dims& sizes, double deviation = 1);

// The bytes between and around the view's elements are NaN, and reading back checks that they still are.
class Placed {
 public:
  Placed(Engine& engine, const Array& values, View view = View::contiguous, Stream stream = nullptr);

  // For an output: all of it starts as NaN.
  Placed(Engine& engine, DType dtype, const Dims& sizes, View view = View::contiguous, Stream stream = nullptr);

  [[nodiscard]] const Tensor& tensor() const { return tensor_; }
  operator const Tensor&() const { return tensor_; }

  void write(const Array& values) const;
  [[nodiscard]] Array read() const;

 private:
  struct Layout {
    Dims strides;
    std::int64_t offset, span;
  };

  Placed(Engine& engine, DType dtype, const Dims& sizes, const Layout& layout, Stream stream);
  static Layout layout_of(const Dims& sizes, View view);
  [[nodiscard]] std::vector<std::int64_t> byte_offsets() const;

  Stream stream_;
  Buffer buffer_;
  Tensor tensor_;
};

bool same_bits(const Array& a, const Array& b);
bool all_nan(const Array& array);

}  // namespace shapejit::testing
