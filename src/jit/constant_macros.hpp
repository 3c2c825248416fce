// Shows the preprocessor those constants that it asks about. The others stay out of its sight, since a macro named N or
// T would break much that a constexpr leaves alone.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "jit/directives.hpp"
#include "shapejit/kernel.hpp"

namespace shapejit::detail {

// By name, the text to define each as. `directives` are those of the source and of all its headers. Throws where a
// constant cannot have the effect that it was given for.
std::map<std::string, std::string> constant_macros(const KernelSpec& spec, const std::vector<Directive>& directives);

}  // namespace shapejit::detail
