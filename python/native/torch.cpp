// PyTorch's tensors and streams, through DLPack's C exchange table where it has one.
#include <bit>
#include <cstring>
#include <sstream>

#include "gil.hpp"
#include "library.hpp"
#include "shapejit/error.hpp"

namespace shapejit::python {
namespace {

// What is needed of the module. It lives until the exit.
struct TorchApi {
  nb::handle module{};
  PyTypeObject* tensor_type = nullptr;
  const DLPackExchangeAPI* table = nullptr;  // null before PyTorch 2.10
  bool too_old = false;
  nb::handle raw_stream{};  // null in a build without CUDA
  // What torch.compile's code allocates with. It skips the dispatcher, and takes 1.5 us where new_empty takes 3.7.
  nb::handle empty_strided_cuda{};
  nb::handle is_jit_tracing{}, dispatch_modes{}, is_grad_enabled{}, forward_ad{};
  std::array<nb::handle, kElementTypes.size()> dtypes{};
};

// What is not public may be missing, and is then null.
nb::handle find_private(nb::handle module, std::initializer_list<const char*> path) {
  nb::object found = nb::borrow(module);
  for (const char* name : path) found = nb::getattr(found, name, nb::none());
  return found.is_none() ? nb::handle() : found.release();
}

const DLPackExchangeAPI* find_exchange_table(nb::handle type) {
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  const char* name = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  const auto* table = static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), name));
  return table->header.version.major == 1 && table->dltensor_from_py_object_no_sync != nullptr ? table : nullptr;
}

bool is_too_old(nb::handle module) {
  std::istringstream version(nb::str(nb::getattr(module, "__version__", nb::none())).c_str());
  std::pair release(0, 0);
  char dot = 0;
  return version >> release.first >> dot >> release.second && release < std::pair(2, 6);
}

bool is_being_imported(nb::handle module) {
  return nb::getattr(nb::getattr(module, "__spec__", nb::none()), "_initializing", nb::none()).is(nb::handle(Py_True));
}

[[gnu::noinline]] void find_torch(TorchApi& api) {
  const nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  nb::object type = module.is_valid() ? nb::getattr(module, "Tensor", nb::none()) : nb::none();
  if (type.is_none() || is_being_imported(module)) return;
  TorchApi found{.module = module.inc_ref(),
                 .table = find_exchange_table(type),
                 .too_old = is_too_old(module),
                 .raw_stream = find_private(module, {"_C", "_cuda_getCurrentRawStream"}),
                 .empty_strided_cuda = find_private(module, {"_C", "_dynamo", "guards", "_empty_strided_cuda"}),
                 .is_jit_tracing = find_private(module, {"_C", "_is_tracing"}),
                 .dispatch_modes = find_private(module, {"_C", "_len_torch_dispatch_stack"}),
                 .is_grad_enabled = find_private(module, {"is_grad_enabled"}),
                 .forward_ad = find_private(module, {"autograd", "forward_ad"})};
  for (std::size_t i = 0; i < found.dtypes.size(); ++i)
    found.dtypes[i] = nb::getattr(module, kElementTypes[i].numpy_name, nb::none()).release();
  found.tensor_type = reinterpret_cast<PyTypeObject*>(type.release().ptr());
  api = found;
}

// Empty until the program has imported PyTorch.
const TorchApi& torch_api() {
  static TorchApi api;
  if (api.tensor_type == nullptr) find_torch(api);
  return api;
}

nb::handle torch_dtype(DType dtype) { return torch_api().dtypes[static_cast<std::size_t>(dtype)]; }

// Calls a function without arguments. One that is missing says no.
bool says_yes(nb::handle question) {
  if (question.ptr() == nullptr) return false;
  PyObject* answer = PyObject_CallNoArgs(question.ptr());
  if (answer == nullptr) throw nb::python_error();
  const bool yes = PyObject_IsTrue(answer) == 1;
  Py_DECREF(answer);
  return yes;
}

bool has_dispatch_mode() {
  const nb::handle modes = torch_api().dispatch_modes;
  return modes.is_valid() && !surely_has_no_dispatch_mode() && says_yes(modes);
}

constexpr const char* kMustBePlain = "must be a plain, strided tensor with memory of its own, but ";

[[gnu::noinline]] void check_memory(nb::handle tensor, Subject subject) {
  if (const std::string kind = missing_memory(tensor); !kind.empty()) subject.reject(kMustBePlain + ("is " + kind));
}

[[noreturn]] void reject_unreadable(nb::handle tensor, Subject subject, const nb::python_error& error) {
  check_memory(tensor, subject);
  subject.reject(kMustBePlain + ("PyTorch says: " + summary_of(error)));
}

[[gnu::noinline]] Description describe_without_table(nb::handle tensor, Subject subject) {
  require_recent_torch();
  try {
    return describe_by_attributes(tensor, torch_api().dtypes);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    reject_unreadable(tensor, subject, error);
  }
}

class Torch final : public Library {
 public:
  Torch() : Library("torch.Tensor", false) {}

  [[nodiscard]] bool imported() const override { return torch_api().tensor_type != nullptr; }

  [[nodiscard]] bool owns(nb::handle object) const override {
    PyTypeObject* type = torch_api().tensor_type;
    return type != nullptr && PyObject_TypeCheck(object.ptr(), type) != 0;
  }

  [[nodiscard]] Description describe(nb::handle array, Subject subject) const override {
    const DLPackExchangeAPI* table = torch_api().table;
    Description described = table == nullptr ? describe_without_table(array, subject) : Description();
    DLTensor& tensor = described.tensor;
    if (table != nullptr && table->dltensor_from_py_object_no_sync(array.ptr(), &tensor) != 0)
      reject_unreadable(array, subject, nb::python_error());
    if (!surely_has_memory(array, tensor)) check_memory(array, subject);
    // DLPack drops PyTorch's lazy conjugation, and its lazy negation. z.conj().imag has that, and skips elements.
    const auto is = [&](const char* method) { return array.attr(method)().is(nb::handle(Py_True)); };
    if (tensor.dtype.code == kDLComplex && is("is_conj"))
      subject.reject("is conjugated lazily; pass its resolve_conj()");
    if (tensor.ndim > 0 && tensor.strides[tensor.ndim - 1] != 1 && is("is_neg"))
      subject.reject("is negated lazily; pass its resolve_neg()");
    return described;
  }

  [[nodiscard]] Stream stream(Device device) const override {
    const TorchApi& api = torch_api();
    if (api.table == nullptr)
      return api.raw_stream.is_valid() ? std::bit_cast<Stream>(nb::cast<std::uintptr_t>(api.raw_stream(device.index)))
                                       : nullptr;
    void* current = nullptr;
    if (api.table->current_work_stream(kDLCUDA, device.index, &current) != 0) throw nb::python_error();
    return static_cast<Stream>(current);
  }

  [[nodiscard]] nb::object empty(nb::handle like, DType dtype, const Dims& sizes) const override {
    static const nb::handle new_empty = PyUnicode_InternFromString("new_empty");
    static const nb::handle dtype_key = PyUnicode_InternFromString("dtype");
    if (nb::getattr(like, dtype_key).is(torch_dtype(dtype))) return like.attr(new_empty)(tuple_of(sizes));
    return like.attr(new_empty)(tuple_of(sizes), nb::arg("dtype") = torch_dtype(dtype));
  }

  [[nodiscard]] nb::object quickly_empty(DType dtype, const Dims& sizes) const override {
    const nb::handle allocate = torch_api().empty_strided_cuda;
    if (!allocate.is_valid()) return {};
    return allocate(tuple_of(sizes), tuple_of(contiguous_strides(sizes)), torch_dtype(dtype));
  }

  [[nodiscard]] nb::object copy(nb::handle array) const override { return array.attr("clone")(); }

  [[nodiscard]] nb::object moved_beside(nb::handle like, nb::handle array) const override {
    return array.attr("to")(like.attr("device"));
  }

  [[nodiscard]] nb::object uploaded_beside(nb::handle like, const Array& values) const override {
    const nb::object staged = torch_api().module.attr("empty")(tuple_of(values.sizes()), nb::arg("device") = "cpu",
                                                               nb::arg("dtype") = torch_dtype(values.dtype()));
    std::memcpy(address_of(describe(staged, {"shapejit", "its copy of a list"}).tensor), values.bytes().data(),
                values.bytes().size());
    return moved_beside(like, staged);
  }
};

const Torch kTorch;

}  // namespace

const Library& torch_library() { return kTorch; }

void require_recent_torch() {
  if (!torch_api().too_old) return;
  throw Error(ErrorKind::unavailable, std::string("shapejit needs PyTorch 2.6 or later, but this is ") +
                                          nb::str(torch_api().module.attr("__version__")).c_str() +
                                          "; upgrade it with: pip install 'torch>=2.6'");
}

bool is_observed(const nb::tuple& values, const nb::tuple& differentiable, nb::handle out) {
  static const nb::handle level = PyUnicode_InternFromString("_current_level");
  static const nb::handle requires_grad = PyUnicode_InternFromString("requires_grad");
  const TorchApi& api = torch_api();
  if (api.tensor_type == nullptr) return false;
  if (has_dispatch_mode() || !api.forward_ad.is_valid()) return true;
  if (PyLong_AsLong(nb::getattr(api.forward_ad, level).ptr()) >= 0) return true;
  const auto is_tracked = [](nb::handle value) {
    return kTorch.owns(value) && !surely_requires_no_gradient(value) &&
           nb::getattr(value, requires_grad).is(nb::handle(Py_True));
  };
  bool tracked = is_tracked(out);
  for (const nb::handle index : differentiable) tracked = tracked || is_tracked(values[PyLong_AsLong(index.ptr())]);
  return tracked && says_yes(api.is_grad_enabled);
}

void refuse_jit_trace(const char* op) {
  const nb::handle is_tracing = torch_api().is_jit_tracing;
  if (!is_tracing.is_valid() || surely_has_no_jit_trace() || !says_yes(is_tracing)) return;
  Subject{op, "torch.jit.trace"}.reject(
      "cannot record this call, so the traced function would be wrong; use torch.compile, or make the call outside "
      "the traced function");
}

void refuse_fx_trace(const char* op) {
  if (!has_dispatch_mode()) return;
  const nb::object core = torch_api().module.attr("_C");
  if (core.attr("_get_dispatch_mode")(core.attr("_TorchDispatchModeKey").attr("PROXY")).is_none()) return;
  Subject{op, "make_fx and torch.export"}.reject(
      "cannot record this call, so the graph would be wrong; make it inside a torch.library.custom_op");
}

std::shared_ptr<void> allocate_from_torch(std::size_t bytes, Device device) {
  const WithGil held;
  const std::string where = device.kind == Device::Kind::host ? "cpu" : to_string(device);
  nb::object tensor = torch_api().module.attr("empty")(bytes, nb::arg("dtype") = torch_dtype(DType::u8),
                                                       nb::arg("device") = where.c_str());
  void* data = address_of(kTorch.describe(tensor, {"shapejit", "its workspace"}).tensor);
  return {data, [owner = tensor.release()](void*) {
            const WithGil again;
            owner.dec_ref();
          }};
}

}  // namespace shapejit::python
