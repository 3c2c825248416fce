#include "autograd.hpp"

#include <algorithm>

namespace shapejit::python {
namespace {

nb::list list_of(const auto& tensors) {
  nb::list all;
  for (const nb::handle tensor : tensors) all.append(tensor);
  return all;
}

}  // namespace

// Every launch comes to these two, so Python code runs only if a gradient is at stake.

void refuse_tangents(const char* kernel, const KernelArguments& arguments) {
  if (arguments.operands().library() != &torch_library()) return;
  static nb::handle forward_ad, level;
  if (!level.is_valid()) {
    forward_ad = nb::module_::import_("torch.autograd.forward_ad").release();
    level = PyUnicode_InternFromString("_current_level");
  }
  if (nb::cast<int>(nb::getattr(forward_ad, level)) < 0) return;
  nb::module_::import_("shapejit._torch.kernel_gradients").attr("refuse_tangents")(kernel, list_of(arguments.arrays()));
}

void tell_autograd(const char* kernel, const KernelArguments& arguments) {
  if (arguments.operands().library() != &torch_library()) return;
  // Not made by the statics' initialisers, whose lock another thread could wait for while it holds the GIL.
  static nb::handle increment_version, requires_grad;
  if (!requires_grad.is_valid()) {
    increment_version = nb::object(nb::module_::import_("torch._C").attr("_increment_version")).release();
    requires_grad = PyUnicode_InternFromString("requires_grad");
  }
  if (!arguments.written().empty()) increment_version(list_of(arguments.written()));
  const auto wants = [](nb::handle tensor) { return nb::getattr(tensor, requires_grad).is(nb::handle(Py_True)); };
  if (std::ranges::none_of(arguments.arrays(), wants)) return;
  nb::module_::import_("shapejit._torch.kernel_gradients")
      .attr("forbid")(kernel, list_of(arguments.arrays()), list_of(arguments.written()), list_of(arguments.outputs()));
}

}  // namespace shapejit::python
