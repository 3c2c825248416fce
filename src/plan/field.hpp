// A plan names what differs between its calls by where that lies in the operator's LaunchArgs, a plain struct.
#pragma once

#include <bit>
#include <cstddef>
#include <type_traits>

namespace shapejit::detail {

// The C++ ABI of Linux holds a pointer to a data member as its offset.
template <class Struct, class Member>
std::size_t offset_of(Member Struct::* member) {
  return std::bit_cast<std::size_t>(member);
}

// A place that holds a T. `&LaunchArgs::out` converts to one, and `field(&LaunchArgs::out) / &Rows::data` is within it.
template <class T>
struct FieldOf {
  template <class Struct>
  FieldOf(T Struct::* member) : offset(offset_of(member)) {}
  FieldOf() = default;
  explicit FieldOf(std::size_t at) : offset(at) {}

  template <class Member, class Same>
  FieldOf<Member> operator/(Member Same::* member) const
    requires std::is_same_v<Same, T>
  {
    return FieldOf<Member>(offset + offset_of(member));
  }

  // Of an array.
  [[nodiscard]] auto operator[](std::size_t index) const {
    return FieldOf<std::remove_extent_t<T>>(offset + index * sizeof(std::remove_extent_t<T>));
  }

  std::size_t offset = 0;
};

template <class Struct, class T>
FieldOf<T> field(T Struct::* member) {
  return member;
}

// A place of any type that `Fits` allows.
template <template <class> class Fits>
struct AnyField {
  template <class T>
    requires Fits<T>::value
  AnyField(FieldOf<T> typed) : offset(typed.offset), bytes(sizeof(T)) {}  // NOLINT(bugprone-sizeof-expression)

  template <class Struct, class T>
    requires Fits<T>::value
  AnyField(T Struct::* member) : AnyField(FieldOf<T>(member)) {}

  template <class T>
  [[nodiscard]] T& in(void* args) const {
    return *reinterpret_cast<T*>(static_cast<std::byte*>(args) + offset);
  }

  std::size_t offset, bytes;
};

template <class T>
using IsCount = std::bool_constant<std::is_integral_v<T> && sizeof(T) == 8>;

using Field = AnyField<std::is_trivially_copyable>;
using CountField = AnyField<IsCount>;
using PointerField = AnyField<std::is_pointer>;

}  // namespace shapejit::detail
