#include "support/placed.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace shapejit::testing {
namespace {

constexpr std::byte kFiller{0xff};
constexpr std::int64_t kMargin = 32;

}  // namespace

Array random_array(std::mt19937_64& random, DType dtype, const Dims& sizes, double deviation) {
  Array array(dtype, sizes);
  std::normal_distribution<double> normal(0, deviation);
  for (std::int64_t i = 0, count = array.elements(); i < count; ++i) array.set(i, normal(random));
  return array;
}

Placed::Layout Placed::layout_of(const Dims& sizes, View view) {
  Layout layout{.strides = sizes, .offset = kMargin + (view == View::shifted ? 1 : 0), .span = 0};
  std::int64_t stride = view == View::every_other ? 2 : 1;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const std::size_t axis = view == View::transposed ? i : sizes.size() - 1 - i;
    const std::int64_t size = std::max<std::int64_t>(sizes[axis], 1);
    layout.strides[axis] = view == View::reversed ? -stride : stride;
    if (view == View::reversed) layout.offset += (size - 1) * stride;
    stride *= view != View::padded ? size : i == 0 ? (size / 16 + 1) * 16 : size + 1;
  }
  layout.span = stride + 2 * kMargin;
  return layout;
}

Placed::Placed(Engine& engine, DType dtype, const Dims& sizes, const Layout& layout, Stream stream)
    : stream_(stream),
      buffer_(engine, static_cast<std::size_t>(layout.span * size_of(dtype))),
      tensor_(buffer_.data<char>() + layout.offset * size_of(dtype), dtype, sizes, layout.strides,
              engine.current_device()) {
  buffer_.upload(std::vector(buffer_.bytes(), kFiller), stream_);
}

Placed::Placed(Engine& engine, DType dtype, const Dims& sizes, View view, Stream stream)
    : Placed(engine, dtype, sizes, layout_of(sizes, view), stream) {}

Placed::Placed(Engine& engine, const Array& values, View view, Stream stream)
    : Placed(engine, values.dtype(), values.sizes(), view, stream) {
  write(values);
}

std::vector<std::int64_t> Placed::byte_offsets() const {
  std::vector<std::int64_t> offsets{static_cast<char*>(tensor_.data()) - buffer_.data<char>()};
  for (std::size_t axis = 0; axis < tensor_.sizes().size(); ++axis) {
    const std::int64_t size = tensor_.sizes()[axis];
    const std::int64_t step = tensor_.strides()[axis] * size_of(tensor_.dtype());
    std::vector<std::int64_t> longer(offsets.size() * static_cast<std::size_t>(size));
    std::int64_t* next = longer.data();
    for (const std::int64_t start : offsets) {
      for (std::int64_t i = 0; i < size; ++i) *next++ = start + i * step;
    }
    offsets = std::move(longer);
  }
  return offsets;
}

void Placed::write(const Array& values) const {
  std::vector bytes(buffer_.bytes(), kFiller);
  const auto width = static_cast<std::size_t>(size_of(tensor_.dtype()));
  const std::byte* from = values.bytes().data();
  for (const std::int64_t offset : byte_offsets())
    std::memcpy(bytes.data() + offset, std::exchange(from, from + width), width);
  buffer_.upload(bytes, stream_);
}

Array Placed::read() const {
  std::vector<std::byte> bytes(buffer_.bytes());
  buffer_.download(bytes, stream_);
  Array values(tensor_.dtype(), tensor_.sizes());
  const auto width = static_cast<std::size_t>(size_of(tensor_.dtype()));
  std::byte* to = values.bytes().data();
  for (const std::int64_t offset : byte_offsets()) {
    std::memcpy(std::exchange(to, to + width), bytes.data() + offset, width);
    std::memset(bytes.data() + offset, static_cast<int>(kFiller), width);
  }
  EXPECT_TRUE(bytes == std::vector(bytes.size(), kFiller)) << "memory outside the view was written";
  return values;
}

bool same_bits(const Array& a, const Array& b) {
  return a.dtype() == b.dtype() && a.sizes() == b.sizes() &&
         (a.elements() == 0 || std::memcmp(a.bytes().data(), b.bytes().data(), a.bytes().size()) == 0);
}

bool all_nan(const Array& array) {
  for (std::int64_t i = 0; i < array.elements(); ++i) {
    if (!std::isnan(array.get(i))) return false;
  }
  return true;
}

}  // namespace shapejit::testing
