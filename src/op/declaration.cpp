#include "op/declaration.hpp"

#include <algorithm>
#include <bit>
#include <map>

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

void lay_out_for_warm_calls(Declaration& declaration) {
  KeyParts& parts = declaration.key_parts;
  std::map<std::size_t, std::array<std::uint8_t, sizeof(std::uint64_t)>> masks;
  for (std::size_t i = 0; i < declaration.slots.size(); ++i) {
    const Argument& argument = declaration.arguments()[i];
    const Slot& slot = declaration.slots[i];
    const auto offset = static_cast<std::uint16_t>(slot.offset);
    declaration.probes.push_back({offset, static_cast<std::uint8_t>(slot.bytes), argument.kind});
    (argument.optional ? declaration.optional : declaration.required) |= 1U << i;
    if (argument.kind == Argument::Kind::tensor) {
      parts.tensors.push_back({.offset = offset,
                               .argument = static_cast<std::uint8_t>(i),
                               .optional = argument.optional,
                               .written = argument.role != Argument::Role::input});
    } else if (argument.kind == Argument::Kind::integers) {
      parts.lists.push_back(offset);
    } else {
      for (std::size_t at = offset; at < offset + slot.bytes; ++at) masks[at / 8 * 8][at % 8] = UINT8_MAX;
    }
  }
  for (const auto& [offset, mask] : masks) parts.scalars.push_back({offset, std::bit_cast<std::uint64_t>(mask)});
  std::ranges::stable_sort(parts.tensors, {}, &KeyParts::OneTensor::written);
}

}  // namespace shapejit::detail
