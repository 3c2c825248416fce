// Turns into C++ the CUDA that no macro can: extern __shared__, __launch_bounds__ and inline PTX.
#pragma once

#include <string>
#include <string_view>

namespace shapejit::detail {

// Whether this text, as a user wrote it, may hold any of those, or an aligned struct, whose copies may need checks.
bool needs_rewriting(std::string_view source);

// Takes a preprocessor's output, so that macros and headers on disk hide nothing. Lines keep their numbers.
std::string rewrite_for_host(std::string_view preprocessed);

}  // namespace shapejit::detail
