// Clang checks the alignment of every access but the copy of a whole struct, which is what a vector access is.
#pragma once

#include <string>
#include <string_view>

namespace shapejit::detail {

// The function of checks.hpp that makes up for that. Only Clang sees it.
inline constexpr std::string_view kCopyCheck = "shapejit_check_copy";

// Calls it before each such copy in Clang's unoptimised IR, where the copy states the alignment of its two sides.
std::string with_checked_copies(const std::string& ir);

}  // namespace shapejit::detail
