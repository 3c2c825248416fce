// The types of a tensor's elements, and all that is known of each.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "shapejit/export.hpp"

namespace shapejit {

enum class DType : std::uint8_t {
  f32,
  bf16,
  f16,
  f64,
  boolean,
  u8,
  i8,
  i16,
  i32,
  i64,
  u16,
  u32,
  u64,
  f8_e4m3,
  f8_e5m2,
  c64,
  c128
};

struct ElementType {
  enum class Kind : std::uint8_t {
    floating,
    brain_floating,
    boolean,
    unsigned_integer,
    signed_integer,
    floating_e4m3,
    floating_e5m2,
    complex
  };

  DType dtype;
  Kind kind;
  std::int64_t bytes;
  const char* name;         // in messages and shapes
  const char* numpy_name;   // which is PyTorch's too
  const char* c_name;       // another that people write
  const char* in_kernels;   // what a constant of this type is an alias of
  const char* header = "";  // that declares it, as an #include writes it

  [[nodiscard]] constexpr bool is_floating() const {
    return kind == Kind::floating || kind == Kind::brain_floating || kind == Kind::floating_e4m3 ||
           kind == Kind::floating_e5m2;
  }
};

// In the order of DType.
inline constexpr auto kElementTypes = std::to_array<ElementType>({
    {DType::f32, ElementType::Kind::floating, 4, "f32", "float32", "float", "float"},
    {DType::bf16, ElementType::Kind::brain_floating, 2, "bf16", "bfloat16", "bf16", "::shapejit::bf16",
     R"("shapejit/common/types.cuh")"},
    {DType::f16, ElementType::Kind::floating, 2, "f16", "float16", "half", "::shapejit::f16",
     R"("shapejit/common/types.cuh")"},
    {DType::f64, ElementType::Kind::floating, 8, "f64", "float64", "double", "double"},
    {DType::boolean, ElementType::Kind::boolean, 1, "bool", "bool", "bool", "bool"},
    {DType::u8, ElementType::Kind::unsigned_integer, 1, "u8", "uint8", "u8", "unsigned char"},
    {DType::i8, ElementType::Kind::signed_integer, 1, "i8", "int8", "i8", "signed char"},
    {DType::i16, ElementType::Kind::signed_integer, 2, "i16", "int16", "short", "short"},
    {DType::i32, ElementType::Kind::signed_integer, 4, "i32", "int32", "int", "int"},
    {DType::i64, ElementType::Kind::signed_integer, 8, "i64", "int64", "long", "long long"},
    {DType::u16, ElementType::Kind::unsigned_integer, 2, "u16", "uint16", "ushort", "unsigned short"},
    {DType::u32, ElementType::Kind::unsigned_integer, 4, "u32", "uint32", "unsigned", "unsigned"},
    {DType::u64, ElementType::Kind::unsigned_integer, 8, "u64", "uint64", "ulong", "unsigned long long"},
    {DType::f8_e4m3, ElementType::Kind::floating_e4m3, 1, "f8_e4m3", "float8_e4m3fn", "__nv_fp8_e4m3", "__nv_fp8_e4m3",
     "<cuda_fp8.h>"},
    {DType::f8_e5m2, ElementType::Kind::floating_e5m2, 1, "f8_e5m2", "float8_e5m2", "__nv_fp8_e5m2", "__nv_fp8_e5m2",
     "<cuda_fp8.h>"},
    {DType::c64, ElementType::Kind::complex, 8, "c64", "complex64", "cfloat", "::shapejit::complex<float>",
     R"("shapejit/standard/complex.cuh")"},
    {DType::c128, ElementType::Kind::complex, 16, "c128", "complex128", "cdouble", "::shapejit::complex<double>",
     R"("shapejit/standard/complex.cuh")"},
});

constexpr const ElementType& element_type(DType dtype) { return kElementTypes[static_cast<std::size_t>(dtype)]; }

constexpr std::int64_t size_of(DType dtype) { return element_type(dtype).bytes; }

SHAPEJIT_API std::string to_string(DType dtype);

// Accepts "bf16", "bfloat16" and "torch.bfloat16", in any letter case, and likewise for the others.
SHAPEJIT_API DType parse_dtype(std::string_view name);

}  // namespace shapejit
