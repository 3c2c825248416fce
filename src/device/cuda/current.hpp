// The calling thread's context, for code that does not include cuda.h.
#pragma once

#include <cstdint>

#include "shapejit/tensor.hpp"

namespace shapejit::detail::cuda {

inline constexpr std::uint64_t kNoContext = UINT64_MAX;

std::uint64_t current_context_id();

// Also if the driver cannot say, so that whoever asks again gets the error. The legacy stream never captures.
bool may_capture(Stream stream);

// 0 if there is no context.
int current_device();

}  // namespace shapejit::detail::cuda
