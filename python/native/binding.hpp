// What the bindings of operators, templates and groups share.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>

#include "engine.hpp"
#include "operands.hpp"

namespace shapejit::python {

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

// Runs `work` on `own`, after what the `named` streams hold and before what they get next. If one of them is capturing
// a graph, it runs there instead. It needs no GIL.
void between_streams(Engine& target, std::span<const NamedStream> named, Stream own, Device device,
                     const std::function<void(Engine&, Stream)>& work);

// Runs `work(engine, stream)` without the GIL, on the stream of the operands' library.
template <class Work>
void on_stream_of(const Operands& operands, Device device, Work work) {
  Engine& target = engine();
  const Library* library = operands.library();
  const Stream stream = current_stream(device);
  without_gil([&] {
    if (!operands.streams().empty()) [[unlikely]]
      return between_streams(target, operands.streams(), stream, device, work);
    if (library == nullptr || !library->immutable) return work(target, stream);
    try {
      work(target, stream);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::argument) target.check(stream, device);  // some kernels may be under way
      throw;
    }
    target.check(stream, device);
  });
}

void define_group(nb::module_& module);
void define_operators(nb::module_& module);
void define_templates(nb::module_& module);

}  // namespace shapejit::python
