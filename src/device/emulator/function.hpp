#pragma once

#include "device/context.hpp"

namespace shapejit::detail::emulated {

inline constexpr std::size_t kSharedBytesPerBlock = 227 << 10;
inline constexpr std::size_t kStaticSharedBytes = 48 << 10;

std::shared_ptr<const Function> load_function(const Binary& binary);

}  // namespace shapejit::detail::emulated
