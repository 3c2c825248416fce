// The kernels that a group needs whatever runs on it.
#pragma once

#include "jit/program.hpp"

namespace shapejit::detail {

inline KernelSpec relay_spec() { return built_in_spec("group/relay", {}); }

}  // namespace shapejit::detail
