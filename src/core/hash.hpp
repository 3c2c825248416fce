#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace shapejit::detail {

std::uint64_t hash64(std::string_view bytes);

// 128 bits, as 32 hexadecimal digits.
std::string digest(std::string_view bytes);

// For hashing and comparing a struct, which must have no padding.
template <class T>
std::string_view bytes_of(const T& value) {
  static_assert(std::has_unique_object_representations_v<T>);
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

}  // namespace shapejit::detail
