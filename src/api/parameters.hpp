#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "shapejit/kernel.hpp"

namespace shapejit::detail {

Parameter parameter_of(std::uint32_t code);

// Throws unless a launch's parameter codes fit the kernel's. A pointer to void or to a struct fits any pointer.
void check_signature(const std::string& kernel, std::span<const std::uint32_t> declared,
                     std::span<const std::uint32_t> passed);

}  // namespace shapejit::detail
