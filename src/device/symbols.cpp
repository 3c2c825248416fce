#include "device/symbols.hpp"

#include <cxxabi.h>
#include <elf.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>

namespace shapejit::detail {
namespace {

// Zeros beyond the image's end.
template <class Record>
Record record_at(const std::string& image, std::size_t offset) {
  Record record{};
  if (offset <= image.size() && image.size() - offset >= sizeof(record))
    std::memcpy(&record, &image[offset], sizeof(record));
  return record;
}

void erase_every(std::string& whole, std::string_view part) {
  for (auto at = whole.find(part); at != std::string::npos; at = whole.find(part, at)) whole.erase(at, part.size());
}

std::string demangled(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, decltype(&std::free)> made(
      __cxxabiv1::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), &std::free);
  std::string name = made ? made.get() : symbol;
  erase_every(name, "(anonymous namespace)::");
  return name;
}

// Of a type as the demangler spells it. A pair of 16-bit numbers counts as its element.
std::optional<DType> number_in(std::string type) {
  using enum DType;
  static constexpr auto kSpellings = std::to_array<std::pair<std::string_view, DType>>({
      {"float", f32},
      {"double", f64},
      {"bool", boolean},
      {"signed char", i8},
      {"short", i16},
      {"int", i32},
      {"long", i64},
      {"long long", i64},
      {"unsigned char", u8},
      {"unsigned short", u16},
      {"unsigned int", u32},
      {"unsigned long", u64},
      {"unsigned long long", u64},
      {"shapejit::f16", f16},
      {"__half", f16},
      {"__half2", f16},
      {"cutlass::half_t", f16},
      {"shapejit::bf16", bf16},
      {"__nv_bfloat16", bf16},
      {"__nv_bfloat162", bf16},
      {"cutlass::bfloat16_t", bf16},
      {"__nv_fp8_e4m3", f8_e4m3},
      {"__nv_fp8_e5m2", f8_e5m2},
  });
  for (const std::string_view qualifier : {" const", " volatile", " restrict"}) erase_every(type, qualifier);
  if (type.ends_with('*')) type.pop_back();
  if (type.starts_with("std::") || type.starts_with("cuda::std::")) {
    if (type.ends_with("::complex<float>")) return c64;
    if (type.ends_with("::complex<double>")) return c128;
  }
  const auto* found = std::ranges::find(kSpellings, type, &std::pair<std::string_view, DType>::first);
  return found == kSpellings.end() ? std::nullopt : std::optional(found->second);
}

// Of the parentheses in `name` that close at `end`.
std::vector<std::optional<DType>> types_before(const std::string& name, std::size_t end) {
  std::vector<std::optional<DType>> types;
  int depth = 0;
  for (std::size_t at = end; end < name.size() && at-- > 0 && depth >= 0;) {
    depth += name[at] == ')' || name[at] == '>' ? 1 : name[at] == '(' || name[at] == '<' ? -1 : 0;
    if (depth > 0 || (depth == 0 && name[at] != ',')) continue;
    const std::size_t start = at + (name[at] == ',' ? 2 : 1);
    if (start < end) types.insert(types.begin(), number_in(name.substr(start, end - start)));
    end = at;
  }
  return types;
}

}  // namespace

ModuleSymbols read_symbols(const Binary& binary) {
  const std::string& image = binary.image;
  ModuleSymbols found;
  // A cubin of the first release has only the kernel's own name.
  const std::string kernel = demangled(binary.symbol);
  found.parameter_types = types_before(kernel, kernel.rfind(')'));

  const auto header = record_at<Elf64_Ehdr>(image, 0);
  const auto section = [&](std::size_t i) {
    return record_at<Elf64_Shdr>(image, header.e_shoff + i * sizeof(Elf64_Shdr));
  };
  for (std::size_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr table = section(i);
    if (table.sh_type != SHT_SYMTAB) continue;
    for (std::size_t at = 0; at < std::min(table.sh_size, image.size()); at += sizeof(Elf64_Sym)) {
      const auto entry = record_at<Elf64_Sym>(image, table.sh_offset + at);
      const std::string symbol =
          image.c_str() + std::min(section(table.sh_link).sh_offset + entry.st_name, image.size());
      const bool is_variable =
          ELF64_ST_TYPE(entry.st_info) == STT_OBJECT && entry.st_shndx != SHN_UNDEF && entry.st_size > 0;
      // The emulator maps const variables, and its own tables, for reading only.
      const bool is_writable = header.e_machine == EM_CUDA || (section(entry.st_shndx).sh_flags & SHF_WRITE) != 0;
      if (symbol.find(kParameterTypesSymbol) != std::string::npos) {
        const std::string name = demangled(symbol);
        if (name != symbol) found.parameter_types = types_before(name, name.rfind(')', name.rfind('>')));
      } else if (is_variable && is_writable && symbol.find("shapejit") == std::string::npos) {
        found.variables.push_back({demangled(symbol), symbol, entry.st_value, entry.st_size});
      }
    }
  }
  return found;
}

}  // namespace shapejit::detail
