#include "device/emulator/shared_memory.hpp"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "common/emulator/runtime.hpp"
#include "core/error.hpp"
#include "device/emulator/context.hpp"
#include "device/emulator/fiber.hpp"

namespace shapejit::detail::emulated {
namespace {

constexpr std::size_t kFenceBytes = std::size_t{1} << 20;  // whole pages, of any size

template <class Entry>
Entry entry_at(const std::string& image, std::size_t table, std::size_t index) {
  Entry entry{};
  image.copy(reinterpret_cast<char*>(&entry), sizeof(entry), table + index * sizeof(entry));
  return entry;
}

std::size_t round_up(std::size_t value, std::size_t step) { return (value + step - 1) / step * step; }
std::size_t page_bytes() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

std::span<char> whole_pages(char* storage, StaticShared::Range range) {
  const auto start = reinterpret_cast<std::size_t>(storage);
  const std::size_t first = round_up(start + range.begin, page_bytes());
  const std::size_t last = (start + range.end) / page_bytes() * page_bytes();
  return first < last ? std::span(storage + (first - start), last - first) : std::span<char>();
}

std::span<char> map_between_fences(std::size_t bytes) {
  const std::size_t whole = bytes + 2 * kFenceBytes;
  auto* start = static_cast<char*>(::mmap(nullptr, whole, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (start != MAP_FAILED && ::mprotect(start + kFenceBytes, bytes, PROT_READ | PROT_WRITE) == 0) return {start, whole};
  const int code = errno;
  if (start != MAP_FAILED) ::munmap(start, whole);
  fail(ErrorKind::device, "the emulator could not map a block's shared memory: {}", system_message(code));
}

bool lies_in(std::span<char> range, const void* address) {
  return reinterpret_cast<std::size_t>(address) - reinterpret_cast<std::size_t>(range.data()) < range.size();
}

}  // namespace

StaticShared::StaticShared(const std::string& image) {
  const auto header = entry_at<ElfW(Ehdr)>(image, 0, 0);
  std::size_t margins_found = 0;
  for (std::size_t i = 0; i < header.e_shnum; ++i) {
    const auto section = entry_at<ElfW(Shdr)>(image, header.e_shoff, i);
    if (section.sh_type != SHT_SYMTAB) continue;
    const std::size_t names = entry_at<ElfW(Shdr)>(image, header.e_shoff, section.sh_link).sh_offset;
    for (std::size_t j = 0; j < section.sh_size / sizeof(ElfW(Sym)); ++j) {
      const auto symbol = entry_at<ElfW(Sym)>(image, section.sh_offset, j);
      if (ELF64_ST_TYPE(symbol.st_info) != STT_TLS || symbol.st_size == 0) continue;
      const std::string_view name = &image.at(names + symbol.st_name);
      const Range range{.begin = symbol.st_value, .end = symbol.st_value + symbol.st_size};
      if (name.starts_with(emulator::kMarginPrefix)) {
        margins.at(margins_found++) = range;
        continue;
      }
      variables = variables.end == 0
                      ? range
                      : Range{std::min(variables.begin, range.begin), std::max(variables.end, range.end)};
      // The others are the emulator's own, and the compiler's guards of constructors.
      if (!name.starts_with("_ZN8shapejit8emulator") && !name.starts_with("_ZGV") && name != "__tls_guard")
        declared_bytes += symbol.st_size;
    }
  }
  // With nothing declared there is nothing to overrun, and a linker may have put a margin elsewhere than at an end.
  for (Range& margin : margins) {
    if (declared_bytes == 0 || (margin.begin < variables.end && margin.end > variables.begin)) margin = {};
  }
}

SharedMemory::SharedMemory(const StaticShared& layout, void* storage, std::size_t dynamic_bytes) {
  // Most launches have none, and share one fence.
  static const std::span<char> nothing = map_between_fences(0);
  // The memory ends at the fence, but for its alignment. AddressSanitizer watches what that leaves.
  const std::size_t usable = round_up(dynamic_bytes, page_bytes()), aligned = round_up(dynamic_bytes, 1024);
  mapping_ = usable == 0 ? nothing : map_between_fences(usable);
  dynamic_ = mapping_.subspan(kFenceBytes + usable - aligned, dynamic_bytes);
  set_addressable(&mapping_[kFenceBytes], usable, false);
  set_addressable(dynamic_.data(), dynamic_bytes, true);

  if (storage == nullptr) return;
  variables_ = {static_cast<char*>(storage) + layout.variables.begin, layout.variables.end - layout.variables.begin};
  for (std::size_t i = 0; i < fences_.size(); ++i) {
    fences_[i] = whole_pages(static_cast<char*>(storage), layout.margins[i]);
    if (!fences_[i].empty()) ::mprotect(fences_[i].data(), fences_[i].size(), PROT_NONE);
  }
}

SharedMemory::~SharedMemory() {
  for (const std::span<char> fence : fences_) {
    if (!fence.empty()) ::mprotect(fence.data(), fence.size(), PROT_READ | PROT_WRITE);
  }
  if (dynamic_.empty()) return;
  set_addressable(&mapping_[kFenceBytes], mapping_.size() - 2 * kFenceBytes, true);
  ::munmap(mapping_.data(), mapping_.size());
}

void SharedMemory::poison() const {
  for (const std::span<char> part : {variables_, dynamic_}) {
    if (!part.empty()) std::memset(part.data(), kPoison, part.size());
  }
}

std::string SharedMemory::explain(const void* address) const {
  if (lies_in(mapping_, address)) {
    return text(", at byte {} of dynamic shared memory, of which the launch's shared_bytes gives {}",
                static_cast<const char*>(address) - dynamic_.data(), dynamic_.size());
  }
  return lies_in(fences_[0], address) || lies_in(fences_[1], address) ? ", beyond its __shared__ variables" : "";
}

}  // namespace shapejit::detail::emulated
