// What `ptxas -v` adds to NVRTC's log.
#pragma once

#include <string>
#include <string_view>

#include "shapejit/kernel.hpp"

namespace shapejit::detail {

// Removes the report from `log`, and returns its figures for the kernel `symbol`, as Binary::usage holds them.
std::string take_assembler_report(std::string& log, const std::string& symbol);

Usage parse_usage(std::string_view figures);

}  // namespace shapejit::detail
