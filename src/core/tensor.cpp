#include "shapejit/tensor.hpp"

#include <algorithm>
#include <vector>

#include "core/error.hpp"

namespace shapejit {

using detail::reject;

namespace {

// Leaves room to multiply by an element's size, and for a few such products to be added.
constexpr std::int64_t kMaxExtent = std::int64_t{1} << 56;

// Empty axes count as one, so that the strides of an empty tensor are in range too.
std::int64_t count_elements(const Dims& sizes) {
  std::int64_t product = 1;
  bool empty = false;
  for (const std::int64_t size : sizes) {
    if (size < 0) reject("a tensor's sizes cannot be negative, but they are {}", to_string(sizes));
    if (__builtin_mul_overflow(product, std::max<std::int64_t>(size, 1), &product) || product > kMaxExtent) {
      reject("a tensor of sizes {} is too large; the limit is 2^56 elements", to_string(sizes));
    }
    empty = empty || size == 0;
  }
  return empty ? 0 : product;
}

detail::TensorSummary summary_of(const Tensor& tensor) {
  std::uint64_t sizes = 0, any_size = 0;
  for (const std::uint64_t size : tensor.sizes()) {
    sizes = sizes << 16 | size;
    any_size |= size;
  }
  const bool is_whole = tensor.is_contiguous() && tensor.sizes().size() <= 4 && any_size >> 16 == 0;
  const auto address = reinterpret_cast<std::uintptr_t>(tensor.data());
  const std::uint64_t flags = 1U | (is_whole ? detail::TensorSummary::kWhole : 0U) | (address == 0 ? 4U : 0U) |
                              static_cast<unsigned>(tensor.device().kind) << 3;
  return {.traits = flags | address % 16 << 12 | tensor.sizes().size() << 16 |
                    static_cast<std::uint64_t>(tensor.dtype()) << 24 |
                    static_cast<std::uint64_t>(tensor.device().index) << 32,
          .sizes = sizes};
}

}  // namespace

std::string to_string(DType dtype) { return kElementTypes.at(static_cast<std::size_t>(dtype)).name; }

DType parse_dtype(std::string_view name) {
  std::string word = detail::lowercase(name);
  if (word.starts_with("torch.")) word.erase(0, word.find('.') + 1);
  if (word.starts_with("fp")) word.erase(1, 1);
  std::vector<std::string> names;
  for (const ElementType& type : kElementTypes) {
    if (word == type.name || word == type.numpy_name || word == type.c_name) return type.dtype;
    names.insert(names.end(), {type.name, type.numpy_name});
  }
  reject("'{}' is not a type (did you mean {}?); use one of {}", name, detail::nearest(word, names),
         detail::join(detail::texts_of(kElementTypes, &ElementType::name), ", "));
}

std::string to_string(Device device) {
  return device.kind == Device::Kind::host ? "the host" : detail::text("cuda:{}", device.index);
}

Dims::Dims(std::span<const std::int64_t> values) : count_(values.size()) {
  if (count_ > kMax) reject("a tensor has {} dimensions; the limit is {}", count_, kMax);
  std::ranges::copy(values, values_.begin());
}

std::string to_string(const Dims& dims) {
  const auto parts = detail::texts_of(dims, [](std::int64_t value) { return std::to_string(value); });
  return detail::text("[{}]", detail::join(parts, ", "));
}

Dims contiguous_strides(const Dims& sizes) {
  count_elements(sizes);
  Dims strides = sizes;
  std::int64_t stride = 1;
  for (std::size_t axis = sizes.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(sizes[axis], 1);
  }
  return strides;
}

Tensor::Tensor(const void* data, DType dtype, const Dims& sizes, Device device)
    : Tensor(data, dtype, sizes, contiguous_strides(sizes), device) {}

Tensor::Tensor(const void* data, DType dtype, const Dims& sizes, const Dims& strides, Device device)
    : data_(const_cast<void*>(data)),
      dtype_(dtype),
      device_(device),
      sizes_(sizes),
      strides_(strides),
      elements_(count_elements(sizes)) {
  if (strides.size() != sizes.size()) {
    reject("a tensor of sizes {} needs {} strides, but has {}", to_string(sizes), sizes.size(), to_string(strides));
  }
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  std::int64_t inner = 1;
  for (std::size_t axis = sizes.size(); axis-- > 0;) {
    // The stride of an axis that is never stepped along means nothing, and frameworks leave anything there.
    if (sizes[axis] <= 1) {
      strides_[axis] = 0;
    } else {
      contiguous_ = contiguous_ && strides[axis] == inner;
      inner *= sizes[axis];
    }
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(sizes[axis], strides_[axis], &reach) || reach > kMaxExtent || reach < -kMaxExtent) {
      reject("strides {} of a tensor of sizes {} reach past 2^56 elements", to_string(strides), to_string(sizes));
    }
    (reach < 0 ? lowest : highest) += reach - strides_[axis];
  }
  summary_ = summary_of(*this);
  if (elements_ == 0) return;
  begin_ = reinterpret_cast<std::uintptr_t>(data) + static_cast<std::uintptr_t>(lowest * size_of(dtype));
  end_ = begin_ + static_cast<std::uintptr_t>((highest - lowest + 1) * size_of(dtype));
}

}  // namespace shapejit
