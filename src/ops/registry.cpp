#include <array>

#include "core/arch.hpp"
#include "core/error.hpp"
#include "ops/gather_linear/operator.hpp"
#include "ops/hyena_conv/operator.hpp"
#include "ops/masks/operators.hpp"
#include "ops/rope_index/operator.hpp"

namespace shapejit {

std::span<const Operator* const> operators() {
  static constexpr std::array kAll{
      &detail::linear::kOperator,      &detail::mrope::kOperator,    &detail::masks::kSuppressOperator,
      &detail::masks::kGatherOperator, &detail::masks::kIouOperator, &detail::hyena::kOperator,
  };
  return kAll;
}

const Operator& find_operator(std::string_view name) {
  std::vector<std::string> names;
  for (const Operator* candidate : operators()) {
    if (candidate->name == detail::lowercase(name)) return *candidate;
    names.emplace_back(candidate->name);
  }
  detail::reject("there is no operator '{}' (did you mean {}?); choose from {}", name, detail::nearest(name, names),
                 detail::join(names, ", "));
}

std::string arch_name(std::string_view arch) { return detail::parse_arch(arch).name(); }

}  // namespace shapejit
