#include "library.hpp"

#include <algorithm>
#include <cstring>

#include "engine.hpp"

namespace shapejit::python {
namespace {

thread_local const Library* latest_library = nullptr;
std::vector<const Library*> libraries_in_use;

const Library* first_imported() {
  if (torch_library().imported()) return &torch_library();
  const Library* cupy = adapted_libraries().front();
  return cupy->imported() ? cupy : nullptr;
}

}  // namespace

void Subject::reject(const std::string& reason) const {
  throw Error(ErrorKind::argument, std::string(op) + ": " + name + " " + reason);
}

const Library* library_of(nb::handle object) {
  if (const Library& torch = torch_library(); torch.owns(object)) return &torch;
  const auto others = adapted_libraries();
  const auto found = std::ranges::find_if(others, [&](const Library* library) { return library->owns(object); });
  return found == others.end() ? nullptr : *found;
}

void begin_call(const Library& library) {
  if (std::exchange(latest_library, &library) == &library) return;
  if (std::ranges::count(libraries_in_use, &library) == 0) libraries_in_use.push_back(&library);
}

Stream current_stream(Device device) {
  if (device.kind == Device::Kind::host) return nullptr;
  const Library* library = latest_library != nullptr ? latest_library : first_imported();
  return library != nullptr ? library->stream(device) : nullptr;
}

std::vector<Stream> current_streams(Device device) {
  std::vector<Stream> streams{current_stream(device)};
  if (device.kind == Device::Kind::host) return streams;
  // A copy, because asking for a stream may let another thread run.
  for (const Library* library : std::vector(libraries_in_use)) {
    if (library == latest_library || library->immutable) continue;  // the calls of such a one have finished
    const Stream stream = library->stream(device);
    if (std::ranges::count(streams, stream) == 0) streams.push_back(stream);
  }
  return streams;
}

// CuPy's pool would hand out again what a captured graph still writes, and JAX compiles for each size that it
// allocates.
std::shared_ptr<void> allocate_workspace(std::size_t bytes, Device device, Stream stream) {
  return latest_library == &torch_library() ? allocate_from_torch(bytes, device)
                                            : engine().workspace(bytes, stream, device);
}

nb::object tuple_of(const Dims& values) {
  nb::object tuple = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(values.size())));
  if (!tuple.is_valid()) throw nb::python_error();
  for (std::size_t i = 0; i < values.size(); ++i)
    NB_TUPLE_SET_ITEM(tuple.ptr(), static_cast<Py_ssize_t>(i), nb::int_(values[i]).release().ptr());
  return tuple;
}

std::string a_type(nb::handle value) {
  const nb::error_scope pending;  // of a conversion that has just failed
  const auto part = [&](const char* key) -> std::string { return nb::str(value.type().attr(key)).c_str(); };
  // As in Python's own messages, only an extension's type is named with its module.
  const bool is_native = (PyType_GetFlags(Py_TYPE(value.ptr())) & Py_TPFLAGS_IMMUTABLETYPE) != 0;
  const std::string module = is_native ? part("__module__") : "builtins";
  const std::string name = (module == "builtins" ? "" : module + ".") + part("__name__");
  return std::string(std::strchr("aeioAEIO", name[0]) != nullptr ? "an " : "a ") + name;
}

std::string summary_of(const nb::python_error& error) {
  const std::string message = nb::str(error.value()).c_str();
  return message.substr(0, message.find('\n'));
}

}  // namespace shapejit::python
