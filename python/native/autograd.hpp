// What a launch of a user's kernel owes to PyTorch's autograd, which cannot see it.
#pragma once

#include "kernel_arguments.hpp"

namespace shapejit::python {

// Before the launch: throws if an argument has a tangent.
void refuse_tangents(const char* kernel, const KernelArguments& arguments);

// After the launch. Autograd then notices if it had saved a tensor that was written, and raises if it is asked for a
// gradient through the kernel. Does nothing for other libraries' arrays.
void tell_autograd(const char* kernel, const KernelArguments& arguments);

}  // namespace shapejit::python
