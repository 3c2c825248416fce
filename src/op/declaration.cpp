#include "op/declaration.hpp"

#include <algorithm>

#include "core/numbers.hpp"
#include "core/text.hpp"

namespace shapejit::detail {

Tensor Temporaries::make(DType dtype, const Dims& sizes) {
  const Tensor made(std::bit_cast<void*>(base_ + static_cast<std::uintptr_t>(bytes_)), dtype, sizes, device_);
  bytes_ += ceil_div(made.elements() * size_of(dtype), kScratchAlignment) * kScratchAlignment;
  return made;
}

const Key* Declaration::find_key(std::string_view key) const {
  auto found = std::ranges::find(keys, key, &Key::name);
  if (found == keys.end())
    found = std::ranges::find(keys, lowercase(key), [](const Key& each) { return lowercase(each.name); });
  return found == keys.end() ? nullptr : &*found;
}

std::optional<std::size_t> Declaration::find_argument(std::string_view argument) const {
  const auto found = std::ranges::find(arguments(), argument, &Argument::name);
  return found == arguments().end() ? std::nullopt : std::optional<std::size_t>(found - arguments().begin());
}

const Aliasing* Declaration::find_aliasing(std::size_t a, std::size_t b) const {
  const auto found = std::ranges::find_if(
      aliasings, [&](const Aliasing& each) { return std::minmax(each.written, each.other) == std::minmax(a, b); });
  return found == aliasings.end() ? nullptr : &*found;
}

}  // namespace shapejit::detail
