#include "plan/planner.hpp"

#include <algorithm>
#include <iterator>

namespace shapejit::detail {

std::vector<KernelSpec> Planner::generic_kernels(std::string_view problem, Arch arch) const {
  std::vector<KernelSpec> specs;
  for (const std::string& variant : generic_variants(problem)) {
    for (const Plan& plan : plans(variant, arch)) {
      if (plan.generic) std::ranges::move(plan.kernels(), std::back_inserter(specs));
    }
  }
  return specs;
}

}  // namespace shapejit::detail
