#include "operands.hpp"

#include <algorithm>

namespace shapejit::python {
namespace {

std::optional<DType> dtype_of(DLDataType given) {
  for (const ElementType& type : kElementTypes) {
    const DLDataType own = dlpack_type(type.dtype);
    if (given.code == own.code && given.bits == own.bits && given.lanes == 1) return type.dtype;
  }
  return std::nullopt;
}

std::string shown_attribute(nb::handle array, const char* key) { return nb::str(nb::getattr(array, key)).c_str(); }

}  // namespace

DLDataType dlpack_type(DType dtype) {
  // By ElementType::Kind.
  constexpr std::array<std::uint8_t, 8> kCodes{kDLFloat, kDLBfloat,        kDLBool,        kDLUInt,
                                               kDLInt,   kDLFloat8_e4m3fn, kDLFloat8_e5m2, kDLComplex};
  return {kCodes[static_cast<std::size_t>(element_type(dtype).kind)], static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

void Operands::reject_kind(nb::handle object, const char* name) const {
  const Subject subject{op_, name};
  if (const Library* other = library_of(object); other != nullptr && library_ != nullptr) {
    subject.reject("is a " + other->array_type + ", but " + first_name_ + " is a " + library_->array_type +
                   "; convert them to one kind of array");
  }
  subject.reject(
      "is " + a_type(object) + ", but must be a " +
      (library_ != nullptr
           ? library_->array_type + ", as " + first_name_ + " is"
           : "torch.Tensor, a cupy.ndarray, a jax.Array or a numpy.ndarray, or offer __cuda_array_interface__"));
}

void Operands::hold(Description& described) {
  kept_.push_back(std::move(described.keeper));
  if (described.stream != nullptr && std::ranges::count(streams_, described.stream, &NamedStream::stream) == 0)
    streams_.push_back({.device = Device::cuda(described.tensor.device.device_id), .stream = described.stream});
}

DLTensor Operands::describe(nb::handle array, const char* name, bool writes) {
  if (library_ == nullptr) {
    library_ = library_of(array);
    if (library_ == nullptr) reject_kind(array, name);
    if (library_ == &torch_library()) refuse_jit_trace(op_);
    first_ = array;
    first_name_ = name;
    begin_call(*library_);
  } else if (!library_->owns(array)) {
    reject_kind(array, name);
  }
  const Subject subject{op_, name};
  Description described = library_->describe(array, subject);
  if (writes && library_->immutable)
    subject.reject("would be written, but a " + library_->array_type + " is immutable; let the call make its output");
  if (writes && described.read_only) subject.reject("would be written, but is read-only; pass a writable array");
  if (described.keeper.is_valid()) hold(described);
  return described.tensor;
}

Device Operands::device_of(const DLTensor& tensor, nb::handle array, const char* name) const {
  const DLDeviceType kind = tensor.device.device_type;
  if (kind == kDLCUDA || kind == kDLCUDAManaged) return Device::cuda(tensor.device.device_id);
  if (kind != kDLCPU && kind != kDLCUDAHost)
    Subject{op_, name}.reject("is on " + shown_attribute(array, "device") + ", but must be on a CUDA device");
  return Device::host();
}

Tensor Operands::view(nb::handle array, const char* name, bool writes) {
  const DLTensor tensor = describe(array, name, writes);
  const Subject subject{op_, name};
  const auto dtype = dtype_of(tensor.dtype);
  if (!dtype) subject.reject("is " + shown_attribute(array, "dtype") + ", which no operator takes");
  const Device device = device_of(tensor, array, name);
  if (array.is(first_)) first_device_ = device;
  const auto axes = static_cast<std::size_t>(tensor.ndim);
  if (axes > Dims::kMax) subject.reject("has " + std::to_string(axes) + " dimensions, which no operator takes");
  return {address_of(tensor), *dtype, Dims(std::span(tensor.shape, axes)), Dims(std::span(tensor.strides, axes)),
          device};
}

Tensor Operands::keep(nb::object array, const char* name) {
  const nb::handle kept = kept_.emplace_back(std::move(array));
  return read(kept, name);
}

Tensor Operands::read_aligned(nb::handle array, const char* name) {
  Tensor seen = read(array, name);
  if ((reinterpret_cast<std::intptr_t>(seen.data()) & (size_of(seen.dtype()) - 1)) != 0)
    seen = keep(library_->copy(array), name);
  return seen;
}

Output Operands::make(DType dtype, const Dims& sizes) {
  if (first_device_ && first_device_->kind == Device::Kind::cuda) {
    if (const nb::object made = library_->quickly_empty(dtype, sizes); made.is_valid()) {
      Output quick{.object = made, .view = read(made, "its output")};
      if (quick.view.device() == first_device_) return quick;
    }
  }
  const nb::object made = library_->empty(first_, dtype, sizes);
  return {.object = made, .view = read(made, "its output")};
}

nb::object Operands::result(nb::object made) const { return made.is_none() ? made : library_->result(std::move(made)); }

}  // namespace shapejit::python
