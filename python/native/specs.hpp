// What a user's template is compiled from. shapejit/_recipe.py has checked the types.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "shapejit/tensor.hpp"

namespace shapejit::python {

// The GPU of that index, or else the current device.
Device device_or_current(std::optional<int> index);

void define_specs(nanobind::module_& module);
void define_tuning(nanobind::module_& module);

}  // namespace shapejit::python
