#pragma once

#include "device/context.hpp"

namespace shapejit::detail::emulated {

inline constexpr int kPoison = 0xff;  // a NaN in every floating type

// Exactly `bytes` long, so that AddressSanitizer sees an overrun.
Memory allocate_poisoned(std::size_t bytes);

// Tells AddressSanitizer, if the build has it, whether code may touch these bytes.
void set_addressable(void* start, std::size_t bytes, bool addressable);

Memory map_shared(const Descriptor& file, std::size_t bytes);

ExportedHeap export_heap(std::size_t bytes);
Memory import_heap(std::size_t bytes, Sharing sharing, const HeapHandle& handle);

}  // namespace shapejit::detail::emulated
