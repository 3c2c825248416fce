// Users' operators: making one from Python's values.
#pragma once

#include <string>
#include <vector>

#include "shapejit/any_operator.hpp"

namespace shapejit::python {

// `geometry` is the grid, the block, shared_bytes, the cluster and peer_bytes. The constants of `tuned` are the values
// to tune over, each under its constant's name.
AnyOperator defined_operator(const std::string& name, const std::string& signature, const KernelSpec& kernel,
                             const std::vector<std::string>& geometry, bool dependent, bool cooperative,
                             const KernelSpec& tuned);

}  // namespace shapejit::python
