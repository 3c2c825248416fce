// The specs of the kernels in kernel_templates/.
#pragma once

#include <string_view>
#include <vector>

#include "shapejit/kernel.hpp"

namespace shapejit::detail {

// `file` is as "masks/pack", and its entry is named like it.
KernelSpec built_in_spec(std::string_view file, std::vector<Constant> constants);

// What a group needs whatever runs on it. Only NCCL needs the relay.
KernelSpec barrier_spec(int ranks);
KernelSpec relay_spec();

}  // namespace shapejit::detail
