// What to do about a compiler's complaints, where shapejit knows better than the compiler.
#pragma once

#include <string>
#include <string_view>

#include "jit/adaptation.hpp"

namespace shapejit::detail {

// A line for each cause that `log` shows, with a line break before it.
std::string advice_on(std::string_view log, const Adaptation& failed);

}  // namespace shapejit::detail
