#include "shapejit/array.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "common/emulator/half.hpp"
#include "core/error.hpp"

namespace shapejit {
namespace {

std::int64_t count_elements(DType dtype, const Dims& sizes) {
  return Tensor(nullptr, dtype, sizes, Device::host()).elements();
}

template <class T>
T load(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

template <class T>
void store(std::byte* at, T value) {
  std::memcpy(at, &value, sizeof(T));
}

template <class Int>
void store_integer(std::byte* at, double value) {
  const double limit = std::ldexp(1.0, std::numeric_limits<Int>::digits);
  const bool fits = value >= static_cast<double>(std::numeric_limits<Int>::min()) && value < limit;
  if (!fits) detail::reject("{} does not fit an integer of {} bytes", value, sizeof(Int));
  store(at, static_cast<Int>(value));
}

struct F8Format {
  int fraction_bits, bias;
  unsigned largest;  // the bits of the largest finite number
};
constexpr F8Format kE4m3{3, 7, 0x7e}, kE5m2{2, 15, 0x7b};

double from_f8(unsigned bits, F8Format format) {
  const unsigned size = bits & 0x7f, one = 1U << format.fraction_bits;
  const int exponent = static_cast<int>(size / one);
  const double finite =
      std::ldexp(size % one + (exponent > 0 ? one : 0), std::max(exponent, 1) - format.bias - format.fraction_bits);
  const double value = size <= format.largest ? finite : size % one == 0 ? HUGE_VAL : std::nan("");
  return bits == size ? value : -value;
}

// To the nearest, ties to even, and saturating, as CUDA's conversions do.
std::uint8_t to_f8(double value, F8Format format) {
  if (std::isnan(value)) return 0x7f;
  unsigned bits = 0;
  for (; bits < format.largest; ++bits) {
    const double middle = (from_f8(bits, format) + from_f8(bits + 1, format)) / 2;
    if (std::abs(value) < middle || (std::abs(value) == middle && bits % 2 == 0)) break;
  }
  return static_cast<std::uint8_t>(bits | (std::signbit(value) ? 0x80U : 0U));
}

[[noreturn]] void reject_complex(DType dtype) {
  detail::reject("an element of {} is no real number; read the array's bytes", to_string(dtype));
}

}  // namespace

Array::Array(DType dtype, const Dims& sizes)
    : dtype_(dtype), sizes_(sizes), bytes_(static_cast<std::size_t>(count_elements(dtype, sizes) * size_of(dtype))) {}

double Array::get(std::int64_t index) const {
  const std::byte* at = &bytes_.at(static_cast<std::size_t>(index * size_of(dtype_)));
  switch (dtype_) {
    case DType::f32: return load<float>(at);
    case DType::bf16: return emulator::from_bf16(load<std::uint16_t>(at));
    case DType::f16: return emulator::from_f16(load<std::uint16_t>(at));
    case DType::f64: return load<double>(at);
    case DType::boolean: return load<std::uint8_t>(at) != 0 ? 1 : 0;
    case DType::u8: return load<std::uint8_t>(at);
    case DType::i8: return load<std::int8_t>(at);
    case DType::i16: return load<std::int16_t>(at);
    case DType::i32: return load<std::int32_t>(at);
    case DType::u16: return load<std::uint16_t>(at);
    case DType::u32: return load<std::uint32_t>(at);
    case DType::u64: return static_cast<double>(load<std::uint64_t>(at));
    case DType::f8_e4m3: return from_f8(load<std::uint8_t>(at), kE4m3);
    case DType::f8_e5m2: return from_f8(load<std::uint8_t>(at), kE5m2);
    case DType::c64:
    case DType::c128: reject_complex(dtype_);
    case DType::i64: break;
  }
  return static_cast<double>(load<std::int64_t>(at));
}

void Array::set(std::int64_t index, double value) {
  std::byte* at = &bytes_.at(static_cast<std::size_t>(index * size_of(dtype_)));
  switch (dtype_) {
    case DType::f32: return store(at, static_cast<float>(value));
    case DType::bf16: return store(at, emulator::to_bf16(static_cast<float>(value)));
    case DType::f16: return store(at, emulator::to_f16(static_cast<float>(value)));
    case DType::f64: return store(at, value);
    case DType::boolean: return store(at, value != 0);
    case DType::u8: return store_integer<std::uint8_t>(at, value);
    case DType::i8: return store_integer<std::int8_t>(at, value);
    case DType::i16: return store_integer<std::int16_t>(at, value);
    case DType::i32: return store_integer<std::int32_t>(at, value);
    case DType::i64: return store_integer<std::int64_t>(at, value);
    case DType::u16: return store_integer<std::uint16_t>(at, value);
    case DType::u32: return store_integer<std::uint32_t>(at, value);
    case DType::u64: return store_integer<std::uint64_t>(at, value);
    case DType::f8_e4m3: return store(at, to_f8(value, kE4m3));
    case DType::f8_e5m2: return store(at, to_f8(value, kE5m2));
    case DType::c64: return store(at, std::array{static_cast<float>(value), 0.0F});
    case DType::c128: return store(at, std::array{value, 0.0});
  }
}

Array Array::as(DType dtype) const {
  if (dtype == dtype_) return *this;
  Array result(dtype, sizes_);
  for (std::int64_t i = 0; i < elements(); ++i) result.set(i, get(i));
  return result;
}

Array Array::slice(std::int64_t first, std::int64_t count) const {
  if (sizes_.size() == 0 || first < 0 || count < 0 || count > sizes_[0] - first) {
    detail::reject("an array of sizes {} has no {} entries from {} on", to_string(sizes_), count, first);
  }
  Dims sizes = sizes_;
  sizes[0] = count;
  Array result(dtype_, sizes);
  if (count > 0)
    std::copy_n(bytes_.begin() + first * (std::ssize(bytes_) / sizes_[0]), result.bytes_.size(), result.bytes_.begin());
  return result;
}

void Array::reshape(const Dims& sizes) {
  if (count_elements(dtype_, sizes) != elements())
    detail::reject("an array of sizes {} cannot become {}", to_string(sizes_), to_string(sizes));
  sizes_ = sizes;
}

}  // namespace shapejit
