// What every operator's binding uses.
#pragma once

#include <nanobind/nanobind.h>

#include "shapejit/shapejit.hpp"
#include "tensors.hpp"

namespace shapejit::python {

namespace nb = nanobind;

// Made on first use, so that a program can still set variables after the import. Graphs may use it until the exit.
Engine& engine();

template <class Work>
auto without_gil(Work work) {
  const nb::gil_scoped_release released;
  return work();
}

void refuse(Group& group);

// Reads a call's arguments. If that throws, the group's other ranks hear of it.
template <class Read>
auto read_for(Group* group, Read read) {
  try {
    return read();
  } catch (...) {
    if (group != nullptr) refuse(*group);
    throw;
  }
}

// Calls an operator on PyTorch's current stream, without the GIL.
template <class Call>
void queue(void (*op)(Engine&, const Call&, Stream), const Call& call, const Tensor& first, const Group* group) {
  Engine& target = engine();
  const Stream stream = current_stream(group != nullptr ? group->device() : first.device());
  without_gil([&] { op(target, call, stream); });
}

void define_group(nb::module_& module);
void define_gather_linear(nb::module_& module);
void define_rope_index(nb::module_& module);
void define_masks(nb::module_& module);
void define_hyena_conv(nb::module_& module);

}  // namespace shapejit::python
