// The built-in operators add themselves here when the library loads.
#pragma once

#include "op/declaration.hpp"

namespace shapejit::detail {

const Declaration& add_to_registry(const Declaration& declaration);

}  // namespace shapejit::detail
