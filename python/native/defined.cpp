#include "defined.hpp"

namespace shapejit::python {

AnyOperator defined_operator(const std::string& name, const std::string& signature, const KernelSpec& kernel,
                             const std::vector<std::string>& geometry, bool dependent, bool cooperative,
                             const KernelSpec& tuned) {
  OperatorSpec spec{.name = name,
                    .signature = signature,
                    .kernel = kernel,
                    .grid = geometry.at(0),
                    .block = geometry.at(1),
                    .shared_bytes = geometry.at(2),
                    .cluster = geometry.at(3),
                    .peer_bytes = geometry.at(4),
                    .dependent = dependent,
                    .cooperative = cooperative};
  for (const Constant& each : tuned.constants) {
    if (spec.tune.empty() || spec.tune.back().name != each.name) spec.tune.push_back({.name = each.name, .values = {}});
    spec.tune.back().values.push_back(each.value);
  }
  return AnyOperator(spec);
}

}  // namespace shapejit::python
