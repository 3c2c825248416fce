// The libraries that shapejit/_libraries.py adapts. Their arrays come as DLPack capsules.
#include <algorithm>
#include <bit>
#include <map>

#include "engine.hpp"
#include "library.hpp"

namespace shapejit::python {
namespace {

// A capsule that keeps its name still owns its tensor, and frees it when it goes.
struct Export {
  nb::object capsule;
  std::vector<std::int64_t> strides;
};

Description open_capsule(const nb::object& capsule) {
  if (const char* name = "dltensor_versioned"; PyCapsule_IsValid(capsule.ptr(), name) != 0) {
    const auto* managed = static_cast<const DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule.ptr(), name));
    return {.tensor = managed->dl_tensor, .read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0};
  }
  const auto* managed = static_cast<const DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (managed == nullptr) throw nb::python_error();
  return {.tensor = managed->dl_tensor};
}

std::vector<std::int64_t> strides_of(const DLTensor& tensor) {
  const std::int64_t element = std::max(tensor.dtype.bits / 8, 1);
  std::vector<std::int64_t> strides(static_cast<std::size_t>(tensor.ndim));
  std::int64_t dense = 1;
  for (std::size_t axis = strides.size(); axis-- > 0; dense *= tensor.shape[axis]) {
    // CuPy divides its strides in bytes as unsigned numbers, which loses a negative one's high bits.
    const auto given = static_cast<std::uint64_t>(tensor.strides != nullptr ? tensor.strides[axis] : dense);
    strides[axis] = static_cast<std::int64_t>(given * static_cast<std::uint64_t>(element)) / element;
  }
  return strides;
}

class Adapted final : public Library {
 public:
  explicit Adapted(nb::handle adapter)
      : Library(nb::str(nb::getattr(adapter, "array_type")).c_str(), nb::cast<bool>(adapter.attr("immutable"))),
        adapter_(adapter.inc_ref()) {}

  [[nodiscard]] bool imported() const override { return nb::cast<bool>(adapter_.attr("imported")()); }
  [[nodiscard]] bool owns(nb::handle object) const override { return nb::cast<bool>(adapter_.attr("owns")(object)); }

  [[nodiscard]] Description describe(nb::handle array, Subject subject) const override {
    auto held = std::make_unique<Export>();
    try {
      held->capsule = adapter_.attr("export")(array);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      subject.reject("is a " + array_type + " that cannot be used: " + summary_of(error));
    }
    Description described = open_capsule(held->capsule);
    const std::span sizes(described.tensor.shape, static_cast<std::size_t>(described.tensor.ndim));
    if (described.tensor.data == nullptr && std::ranges::count(sizes, 0) == 0)
      subject.reject("is a " + array_type + " at a null address; pass an array that has memory");
    held->strides = strides_of(described.tensor);
    described.tensor.strides = held->strides.data();
    described.keeper = keeper_of(std::move(held));
    return described;
  }

  [[nodiscard]] Stream stream(Device device) const override {
    if (immutable) return private_stream(device);
    return std::bit_cast<Stream>(nb::cast<std::uintptr_t>(adapter_.attr("stream")(device.index)));
  }

  [[nodiscard]] nb::object empty(nb::handle like, DType dtype, const Dims& sizes) const override {
    return adapter_.attr("empty")(like, tuple_of(sizes), element_type(dtype).numpy_name);
  }

  [[nodiscard]] nb::object copy(nb::handle array) const override { return array.attr("copy")(); }

  [[nodiscard]] nb::object moved_beside(nb::handle like, nb::handle array) const override {
    return adapter_.attr("beside")(like, array);
  }

  [[nodiscard]] nb::object uploaded_beside(nb::handle like, const Array& values) const override {
    const nb::bytearray bytes(values.bytes().data(), values.bytes().size());
    const nb::object flat =
        nb::module_::import_("numpy").attr("frombuffer")(bytes, element_type(values.dtype()).numpy_name);
    return moved_beside(like, flat.attr("reshape")(tuple_of(values.sizes())));
  }

  [[nodiscard]] nb::object result(nb::object array) const override { return adapter_.attr("result")(array); }

 private:
  nb::handle adapter_;  // lives until the exit
};

}  // namespace

Description description_of(std::uintptr_t address, DLDevice device, DLDataType type, nb::handle sizes,
                           nb::handle strides) {
  const std::size_t axes = nb::len(sizes);
  auto held = std::make_unique<std::vector<std::int64_t>>();
  held->reserve(2 * axes);
  for (const nb::handle numbers : {sizes, strides}) {
    for (const nb::handle number : nb::borrow<nb::tuple>(numbers)) held->push_back(PyLong_AsLongLong(number.ptr()));
  }
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return {.tensor = {.data = std::bit_cast<void*>(address),
                     .device = device,
                     .ndim = static_cast<std::int32_t>(axes),
                     .dtype = type,
                     .shape = held->data(),
                     .strides = held->data() + axes,
                     .byte_offset = 0},
          .keeper = keeper_of(std::move(held))};
}

const OwnedStream& private_stream(Device device) {
  thread_local std::map<int, OwnedStream> streams;
  if (const auto found = streams.find(device.index); found != streams.end()) return found->second;
  Engine& target = engine();
  return streams.emplace(device.index, without_gil([&] { return OwnedStream(target, device); })).first->second;
}

std::span<const Library* const> adapted_libraries() {
  // Filled without a guard of its own: the import may release the GIL, and a guard would then deadlock.
  static std::vector<const Library*> libraries;
  if (!libraries.empty()) return libraries;
  std::vector<const Library*> found;
  for (const nb::handle adapter : nb::module_::import_("shapejit._libraries").attr("ADAPTERS"))
    found.push_back(new Adapted(adapter));
  found.push_back(&cuda_array_library());
  if (libraries.empty()) libraries = std::move(found);
  return libraries;
}

}  // namespace shapejit::python
