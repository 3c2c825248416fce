// What a launch of a user's kernel owes to PyTorch's autograd, which cannot see it.
#pragma once

#include "kernel_arguments.hpp"

namespace shapejit::python {

// After the launch. Autograd then notices if it had saved a tensor that was written, and raises if it is asked for a
// gradient through the kernel. Does nothing for other libraries' arrays.
void tell_autograd(const char* kernel, const KernelArguments& arguments);

}  // namespace shapejit::python
