// The types of a tensor's elements, and all that is known of each.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "shapejit/export.hpp"

namespace shapejit {

enum class DType : std::uint8_t { f32, bf16, f16, f64, boolean, u8, i8, i16, i32, i64 };

struct ElementType {
  enum class Kind : std::uint8_t { floating, brain_floating, boolean, unsigned_integer, signed_integer };

  DType dtype;
  Kind kind;
  std::int64_t bytes;
  const char* name;        // in messages and shapes
  const char* numpy_name;  // which is PyTorch's too
  const char* c_name;      // another that people write
  const char* in_kernels;  // what a constant of this type is an alias of

  [[nodiscard]] constexpr bool is_floating() const { return kind == Kind::floating || kind == Kind::brain_floating; }
};

// In the order of DType.
inline constexpr auto kElementTypes = std::to_array<ElementType>({
    {DType::f32, ElementType::Kind::floating, 4, "f32", "float32", "float", "float"},
    {DType::bf16, ElementType::Kind::brain_floating, 2, "bf16", "bfloat16", "bf16", "::shapejit::bf16"},
    {DType::f16, ElementType::Kind::floating, 2, "f16", "float16", "half", "::shapejit::f16"},
    {DType::f64, ElementType::Kind::floating, 8, "f64", "float64", "double", "double"},
    {DType::boolean, ElementType::Kind::boolean, 1, "bool", "bool", "bool", "bool"},
    {DType::u8, ElementType::Kind::unsigned_integer, 1, "u8", "uint8", "u8", "unsigned char"},
    {DType::i8, ElementType::Kind::signed_integer, 1, "i8", "int8", "i8", "signed char"},
    {DType::i16, ElementType::Kind::signed_integer, 2, "i16", "int16", "short", "short"},
    {DType::i32, ElementType::Kind::signed_integer, 4, "i32", "int32", "int", "int"},
    {DType::i64, ElementType::Kind::signed_integer, 8, "i64", "int64", "long", "long long"},
});

constexpr const ElementType& element_type(DType dtype) { return kElementTypes[static_cast<std::size_t>(dtype)]; }

constexpr std::int64_t size_of(DType dtype) { return element_type(dtype).bytes; }

SHAPEJIT_API std::string to_string(DType dtype);

// Accepts "bf16", "bfloat16" and "torch.bfloat16", in any letter case, and likewise for the others.
SHAPEJIT_API DType parse_dtype(std::string_view name);

}  // namespace shapejit
