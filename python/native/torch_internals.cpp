// What every call asks of PyTorch, straight from its C++ library. Python would take ten times as long to answer.
#include <dlfcn.h>

#include <optional>

#include "library.hpp"

namespace shapejit::python {
namespace {

// Null if this release lacks it.
template <class Function>
Function* find_function(const char* name) {
  void* library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  return library == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(library, name));
}

struct TensorApi {
  // Of PyTorch's stable C interface. Each takes the address of an at::Tensor, and returns 0 for success.
  using Getter = std::int32_t(void* tensor, std::int64_t* value);
  Getter* offset = nullptr;
  Getter* bytes = nullptr;
  bool (*requires_grad)(const void* implementation) = nullptr;
  std::size_t word = 0;  // of a Python tensor, where its at::Tensor is
};

// A Python tensor starts with its at::Tensor, which is one pointer. Before PyTorch 2.10 a flag comes first.
void** aten_tensor_of(nb::handle tensor, std::size_t word) { return reinterpret_cast<void**>(tensor.ptr() + 1) + word; }

// That layout is not promised, so it is held against what PyTorch says of a tensor.
[[gnu::noinline]] TensorApi find_tensor_api(nb::handle tensor) {
  const nb::object address = nb::getattr(tensor, "_cdata", nb::none());
  const auto is_at = [&](std::size_t word) {
    return address.equal(nb::int_(reinterpret_cast<std::uintptr_t>(*aten_tensor_of(tensor, word))));
  };
  const std::size_t word = is_at(0) ? 0 : 1;
  if (!is_at(word)) return {};
  return {.offset = find_function<TensorApi::Getter>("aoti_torch_get_storage_offset"),
          .bytes = find_function<TensorApi::Getter>("aoti_torch_get_storage_size"),
          .requires_grad = find_function<bool(const void*)>("_ZNK3c1010TensorImpl13requires_gradEv"),
          .word = word};
}

const TensorApi& tensor_api(nb::handle tensor) {
  // Filled without a guard of its own: asking the tensor may release the GIL, and a guard would then deadlock.
  static std::optional<TensorApi> api;
  if (!api) api = find_tensor_api(tensor);
  return *api;
}

}  // namespace

bool surely_has_no_jit_trace() {
  static auto* const state = find_function<const std::shared_ptr<void>&()>("_ZN5torch3jit6tracer15getTracingStateEv");
  return state != nullptr && state() == nullptr;
}

bool surely_has_no_dispatch_mode() {
  static auto* const modes = find_function<std::int64_t()>("_ZN3c104impl20TorchDispatchModeTLS9stack_lenEv");
  return modes != nullptr && modes() == 0;
}

bool surely_requires_no_gradient(nb::handle tensor) {
  const TensorApi& api = tensor_api(tensor);
  return api.requires_grad != nullptr && !api.requires_grad(*aten_tensor_of(tensor, api.word));
}

// Whether its storage holds all that the description reaches. DLPack itself does not say.
bool surely_has_memory(nb::handle tensor, const DLTensor& described) {
  std::int64_t last = 0;
  for (int axis = 0; axis < described.ndim; ++axis) {
    if (described.shape[axis] == 0) return true;
    last += (described.shape[axis] - 1) * described.strides[axis];
  }

  const TensorApi& api = tensor_api(tensor);
  if (api.offset == nullptr || api.bytes == nullptr) return false;

  const std::int64_t element = (described.dtype.bits * described.dtype.lanes + 7) / 8;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
  void* aten = static_cast<void*>(aten_tensor_of(tensor, api.word));
  // A storage without an address gives its tensors their bare offsets for one.
  return api.offset(aten, &offset) == 0 && reinterpret_cast<std::intptr_t>(address_of(described)) != offset * element &&
         api.bytes(aten, &bytes) == 0 && (offset + last + 1) * element <= bytes;
}

std::string missing_memory(nb::handle tensor) {
  const nb::object kind = nb::module_::import_("shapejit._torch.tensor_memory").attr("missing_memory")(tensor);
  return kind.is_none() ? std::string() : nb::str(kind).c_str();
}

}  // namespace shapejit::python
