// Memory and streams that another library has made.
#pragma once

#include <optional>

#include "shapejit/tensor.hpp"

namespace shapejit::detail::cuda {

// The GPU that the driver names for device, managed or pinned memory.
std::optional<int> gpu_holding(const void* address);

void order_streams(int device, Stream earlier, Stream later);

}  // namespace shapejit::detail::cuda
