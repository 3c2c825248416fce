// Whether a PyTorch tensor's storage holds all that its DLPack description reaches. DLPack itself does not say.
#pragma once

#include "library.hpp"

namespace shapejit::python {

// Takes a few nanoseconds. False also if this PyTorch gives no quick way to tell.
bool surely_has_memory(nb::handle tensor, const DLTensor& described);

// What kind of tensor without memory this is, and what to do about it. Empty if it has its memory.
std::string missing_memory(nb::handle tensor);

}  // namespace shapejit::python
