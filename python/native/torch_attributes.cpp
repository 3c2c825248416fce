// PyTorch before 2.10 has no exchange table. Its to_dlpack refuses float8, rewrites strides and is slower than this.
#include <algorithm>
#include <optional>

#include "operands.hpp"

namespace shapejit::python {
namespace {

// Each takes a tensor. They are Tensor's own, since a subclass may report other sizes than its memory has.
struct TensorGetters {
  nb::handle address, sizes, strides, dtype, gpu, is_cuda, is_cpu;
  nb::handle without_overrides;
};

[[gnu::noinline]] TensorGetters find_getters() {
  const nb::object core = nb::module_::import_("torch._C");
  const nb::object type = core.attr("TensorBase");
  const auto method = [&](const char* name) { return nb::getattr(type, name).release(); };
  const auto property = [&](const char* name) { return nb::getattr(nb::getattr(type, name), "__get__").release(); };
  return {.address = method("data_ptr"),
          .sizes = property("shape"),
          .strides = method("stride"),
          .dtype = property("dtype"),
          .gpu = method("get_device"),
          .is_cuda = property("is_cuda"),
          .is_cpu = property("is_cpu"),
          .without_overrides = nb::getattr(core, "DisableTorchFunction").release()};
}

DLDataType type_of(nb::handle dtype, std::span<const nb::handle> known) {
  const auto found = std::ranges::find_if(known, [&](nb::handle each) { return each.is(dtype); });
  if (found != known.end()) return dlpack_type(static_cast<DType>(found - known.begin()));
  const auto code = nb::cast<bool>(dtype.attr("is_complex")) ? kDLComplex : kDLOpaqueHandle;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * nb::cast<int>(dtype.attr("itemsize"))), 1};
}

Description read_attributes(const TensorGetters& get, nb::handle tensor, std::span<const nb::handle> dtypes) {
  const auto address = nb::cast<std::uintptr_t>(get.address(tensor));
  const DLDevice device = nb::cast<bool>(get.is_cuda(tensor))
                              ? DLDevice{kDLCUDA, nb::cast<int>(get.gpu(tensor))}
                              : DLDevice{nb::cast<bool>(get.is_cpu(tensor)) ? kDLCPU : kDLExtDev, 0};
  return description_of(address, device, type_of(get.dtype(tensor), dtypes), get.sizes(tensor), get.strides(tensor));
}

}  // namespace

Description describe_by_attributes(nb::handle tensor, std::span<const nb::handle> dtypes) {
  // Filled without a guard of its own: the import may release the GIL, and a guard would then deadlock.
  static std::optional<TensorGetters> getters;
  static nb::handle enter, leave;
  if (!getters) {
    enter = PyUnicode_InternFromString("__enter__");
    leave = PyUnicode_InternFromString("__exit__");
    getters = find_getters();
  }
  // Like the table, this goes past __torch_function__, which torch.set_default_device would call for each attribute.
  const nb::object scope = getters->without_overrides();
  scope.attr(enter)();
  try {
    Description described = read_attributes(*getters, tensor, dtypes);
    scope.attr(leave)();
    return described;
  } catch (const std::exception&) {
    scope.attr(leave)();
    throw;
  }
}

}  // namespace shapejit::python
