// The __constant__ and __device__ variables of a user's kernel. Both functions wait for the current stream.
#pragma once

#include "library.hpp"
#include "shapejit/kernel.hpp"

namespace shapejit::python {

// `value` is a contiguous array of any library, on the host or the device, or anything else that has bytes.
void write_variable(const char* kernel_name, const UntypedKernel& kernel, const std::string& name, nb::handle value);

nb::bytes read_variable(const UntypedKernel& kernel, const std::string& name);

}  // namespace shapejit::python
