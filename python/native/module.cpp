// shapejit._native. The package's Python files give it its public face.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "binding.hpp"

namespace shapejit::python {
namespace {

void check() {
  Engine& target = engine();
  const Device device = without_gil([&] { return target.current_device(); });
  for (const Stream stream : current_streams(device)) without_gil([&] { target.check(stream, device); });
}

nb::dict stats() {
  const Stats now = engine().stats();
  nb::dict result;
  result["compiles"] = now.compiles;
  result["disk_hits"] = now.disk_hits;
  result["generic_launches"] = now.generic_launches;
  result["bundle_hits"] = now.bundle_hits;
  return result;
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type =
        nb::module_::import_("shapejit._errors").attr(error.kind() == ErrorKind::argument ? "ArgumentError" : "Error");
    const bool group_is_lost = std::string_view(error.what()).ends_with("make a new group on every rank");
    PyErr_Format(type.ptr(), "%s%s", error.what(),
                 group_is_lost ? ". For a torch.distributed group call shapejit.Group(process_group), which then also "
                                 "serves the calls that pass process_group"
                               : "");
  }
}

void define(nb::module_& module) {
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  prepare_for_exit();
  module.attr("version") = version();

  define_group(module);
  define_operators(module);
  define_templates(module);
  module.def("is_observed", &is_observed, nb::arg(), nb::arg(), nb::arg().none());
  module.def("refuse_jit_trace", &refuse_jit_trace);
  module.def("require_recent_torch", &require_recent_torch);
  module.def("check", &check);
  module.def("stats", &stats);
  module.def("wait_for_compiles", [] {
    const Engine& target = engine();
    without_gil([&] { target.wait_for_compiles(); });
  });
  module.def("emulates", [] { return engine().options().device == Backend::emulator; });
}

}  // namespace

Engine& engine() {
  static auto* const instance = new Engine({.allocator = allocate_workspace, .interrupted = interrupted});
  return *instance;
}

}  // namespace shapejit::python

NB_MODULE(_native, module) { shapejit::python::define(module); }
