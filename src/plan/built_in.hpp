// The specs of the kernels in kernel_templates/.
#pragma once

#include <string_view>
#include <vector>

#include "core/arch.hpp"
#include "plan/plan.hpp"

namespace shapejit::detail {

// Throws, in the name of `op`, for an architecture that is too old for them.
void check_arch(std::string_view op, Arch arch);

// `file` is as "masks/pack", and its entry is named like it.
KernelSpec built_in_spec(std::string_view file, std::vector<Constant> constants);

// For a kernel that calls wait_for_predecessor(), and loops over its jobs with 32-bit block arithmetic.
inline KernelStep dependent_and_capped(KernelStep step) {
  step.dependent = true;
  step.most_blocks = std::int64_t{1} << 20;
  return step;
}

// What a group needs whatever runs on it. Only NCCL needs the relay, and only users' kernels the refusal.
KernelSpec barrier_spec(int ranks);
KernelSpec relay_spec();
KernelSpec refusal_spec(int ranks);

}  // namespace shapejit::detail
