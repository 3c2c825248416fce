#include "kernel_arguments.hpp"

#include <bit>
#include <cmath>
#include <cstring>

#include "shapejit/error.hpp"

namespace shapejit::python {
namespace {

static_assert(std::endian::native == std::endian::little, "an integer's first bytes must be its low ones");

[[noreturn]] void reject_argument(Subject subject, const std::string& given, const Parameter& wanted,
                                  const std::string& advice = "") {
  PyErr_Clear();
  subject.reject("is " + given + ", but the kernel takes " + to_string(wanted) + advice);
}

// An array of one element would convert, but by waiting for the device.
bool may_be_number(nb::handle value) {
  return PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr()) || library_of(value) == nullptr;
}

// Either sign will do for a plain char, whose type tells none.
std::pair<std::int64_t, std::uint64_t> range_of(const Parameter& wanted) {
  using enum ElementType::Kind;
  const std::size_t spare_bits = 64 - 8 * wanted.bytes;
  const auto is = [&](ElementType::Kind kind) { return wanted.dtype && element_type(*wanted.dtype).kind == kind; };
  if (is(boolean)) return {0, 1};
  return {is(unsigned_integer) ? 0 : INT64_MIN >> spare_bits, UINT64_MAX >> spare_bits >> (is(signed_integer) ? 1 : 0)};
}

void put_integer(void* slot, nb::handle value, const Parameter& wanted, Subject subject) {
  const nb::object number = nb::steal(may_be_number(value) ? PyNumber_Index(value.ptr()) : nullptr);
  if (!number.is_valid()) reject_argument(subject, a_type(value), wanted);
  const auto [least, most] = range_of(wanted);
  const bool negative = number < nb::int_(0);
  const std::uint64_t bits =
      negative ? static_cast<std::uint64_t>(PyLong_AsLongLong(number.ptr())) : PyLong_AsUnsignedLongLong(number.ptr());
  const bool fits = negative ? static_cast<std::int64_t>(bits) >= least : bits <= most;
  if (PyErr_Occurred() != nullptr || !fits)
    reject_argument(subject, "out of range", wanted, ", from " + std::to_string(least) + " to " + std::to_string(most));
  std::memcpy(slot, &bits, wanted.bytes);
}

void put_real(void* slot, nb::handle value, const Parameter& wanted, Subject subject) {
  if (!may_be_number(value)) reject_argument(subject, a_type(value), wanted);
  const double wide = PyFloat_AsDouble(value.ptr());
  if (wide == -1 && PyErr_Occurred() != nullptr)
    reject_argument(subject, PyLong_Check(value.ptr()) ? "out of range" : a_type(value), wanted);
  if (wanted.bytes == sizeof(double)) {
    std::memcpy(slot, &wide, sizeof(wide));
    return;
  }
  const auto narrow = static_cast<float>(wide);
  if (std::isinf(narrow) && !std::isinf(wide)) reject_argument(subject, "out of range", wanted);
  std::memcpy(slot, &narrow, sizeof(narrow));
}

// Whether it is a Python number for one element of a type that is a struct in kernels, such as __half.
bool is_number_for_element(nb::handle value, const Parameter& wanted) {
  const bool is_number = PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr()) || PyComplex_Check(value.ptr());
  return is_number && wanted.dtype && std::cmp_equal(size_of(*wanted.dtype), wanted.bytes);
}

void put_element(void* slot, nb::handle value, const Parameter& wanted, DType dtype, Subject subject) {
  const bool is_complex = element_type(dtype).kind == ElementType::Kind::complex;
  const double real = PyComplex_RealAsDouble(value.ptr());
  if (PyErr_Occurred() != nullptr) reject_argument(subject, "out of range", wanted);
  if (PyComplex_Check(value.ptr()) && !is_complex) reject_argument(subject, a_type(value), wanted);
  Array parts(!is_complex ? dtype : dtype == DType::c64 ? DType::f32 : DType::f64, {2});
  parts.set(0, real);
  parts.set(1, PyComplex_Check(value.ptr()) ? PyComplex_ImagAsDouble(value.ptr()) : 0);
  if (std::isinf(parts.get(0)) && !std::isinf(real)) reject_argument(subject, "out of range", wanted);
  std::memcpy(slot, parts.bytes().data(), wanted.bytes);
}

void put_struct(void* slot, nb::handle value, const Parameter& wanted, Subject subject) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(value.ptr(), &buffer, PyBUF_SIMPLE) != 0)
    reject_argument(subject, a_type(value), wanted, "; pass its bytes, or a ctypes or NumPy value");
  const auto bytes = static_cast<std::size_t>(buffer.len);
  if (bytes == wanted.bytes) std::memcpy(slot, buffer.buf, bytes);
  PyBuffer_Release(&buffer);
  if (bytes != wanted.bytes) reject_argument(subject, std::to_string(bytes) + " bytes long", wanted);
}

// A pointer to void or to a struct that is no number fits any array, as it fits any pointer in C++.
bool elements_fit(DLDataType type, const Parameter& wanted) {
  if (wanted.kind == Parameter::Kind::other) {
    const DLDataType own = wanted.dtype ? dlpack_type(*wanted.dtype) : type;
    return type.code == own.code && type.bits == own.bits && type.lanes == own.lanes;
  }
  const bool integer = type.code == kDLInt || type.code == kDLUInt || type.code == kDLBool;
  return (wanted.kind == Parameter::Kind::integer ? integer : type.code == kDLFloat) && type.lanes == 1 &&
         type.bits == 8 * wanted.bytes;
}

bool is_contiguous(const DLTensor& tensor) {
  bool dense = true;
  std::int64_t expected = 1;
  for (int axis = tensor.ndim; axis-- > 0; expected *= tensor.shape[axis])
    dense = dense && (tensor.shape[axis] == 1 || tensor.strides[axis] == expected);
  return dense || expected == 0;
}

// That of a shapejit.Group, or null.
Group* native_group_of(nb::handle value) {
  Group* group = nullptr;
  return PyObject_CheckBuffer(value.ptr()) == 0 && nb::try_cast(nb::getattr(value, "_native", nb::none()), group)
             ? group
             : nullptr;
}

bool is_void_pointer(nb::handle value) {
  const nb::handle ctypes = PyDict_GetItemString(PyImport_GetModuleDict(), "ctypes");
  return ctypes.is_valid() && nb::isinstance(value, nb::getattr(ctypes, "c_void_p"));
}

}  // namespace

KernelArguments::KernelArguments(const char* kernel, std::span<const NamedParameter> parameters,
                                 const nb::tuple& values, bool strided)
    : kernel_(kernel), strided_(strided), operands_(kernel) {
  if (values.size() != parameters.size()) {
    throw Error(ErrorKind::argument, std::string(kernel) + ": the kernel takes " + std::to_string(parameters.size()) +
                                         (parameters.size() == 1 ? " parameter" : " parameters") +
                                         ", but the launch has " + std::to_string(values.size()));
  }
  const auto slots_for = [](const NamedParameter& parameter) { return parameter.type.bytes / sizeof(Slot) + 1; };
  std::size_t count = 0;
  for (const NamedParameter& parameter : parameters) count += slots_for(parameter);
  slots_.resize(count);
  addresses_.reserve(parameters.size());
  arrays_.reserve(parameters.size());

  // Outputs come last, since they are modelled on the first array.
  std::vector<std::size_t> wanted_outputs;
  Slot* next = slots_.data();
  for (std::size_t i = 0; i < parameters.size(); next += slots_for(parameters[i++])) {
    const Parameter& type = parameters[i].type;
    const Subject subject{kernel, parameters[i].name.c_str()};
    const nb::handle value = values[i];
    void* slot = addresses_.emplace_back(next);
    if (type.is_pointer && nb::isinstance<WantedOutput>(value)) {
      wanted_outputs.push_back(i);
    } else if (type.is_pointer) {
      new (slot) void*(pointer_from(value, parameters[i]));
    } else if (type.kind == Parameter::Kind::integer) {
      put_integer(slot, value, type, subject);
    } else if (type.kind == Parameter::Kind::floating) {
      put_real(slot, value, type, subject);
    } else if (type.dtype && is_number_for_element(value, type)) {
      put_element(slot, value, type, *type.dtype, subject);
    } else if (Group* group = native_group_of(value)) {
      put_peers(slot, *group, parameters[i]);
    } else {
      put_struct(slot, value, type, subject);
    }
  }
  for (const std::size_t i : wanted_outputs)
    new (addresses_[i]) void*(pointer_to_new(nb::cast<const WantedOutput&>(values[i]), parameters[i]));
}

void KernelArguments::put_peers(void* slot, Group& group, const NamedParameter& parameter) {
  const Subject subject{kernel_, parameter.name.c_str()};
  if (parameter.type.bytes != sizeof(Peers))
    reject_argument(subject, "a Group, which stands for Peers", parameter.type);
  if (group_ != nullptr) subject.reject("is a second Group, but a launch can wait for only one");
  new (slot) Peers(group.peers());
  group_ = &group;
}

void* KernelArguments::pointer_from(nb::handle value, const NamedParameter& parameter) {
  const Parameter& wanted = parameter.type;
  const Subject subject{kernel_, parameter.name.c_str()};
  if (value.is_none()) return nullptr;
  const Library* library = library_of(value);
  if (library == nullptr) {
    if (!is_void_pointer(value))
      reject_argument(subject, a_type(value), wanted, "; pass an array, an Output, a ctypes.c_void_p or None");
    const nb::object address = value.attr("value");
    return address.is_none() ? nullptr : PyLong_AsVoidPtr(address.ptr());
  }

  if (library->immutable && !wanted.points_to_const) {
    subject.reject("is a " + library->array_type +
                   ", which is immutable, but the kernel's pointer is not to const; make it so, or pass an Output");
  }
  const DLTensor tensor = operands_.describe(value, subject.name, !wanted.points_to_const);
  if (!elements_fit(tensor.dtype, wanted))
    reject_argument(subject,
                    std::string("an array of ") + nb::str(nb::getattr(value, "dtype", nb::str("another type"))).c_str(),
                    wanted);
  if (!strided_ && !is_contiguous(tensor))
    subject.reject("is not contiguous; pass a copy that is, or strided=True if the kernel knows its strides");
  void* address = address_of(tensor);
  if (reinterpret_cast<std::uintptr_t>(address) % std::max(tensor.dtype.bits / 8U, 1U) != 0)
    subject.reject("starts at an address that is not a multiple of its element's size; pass a copy");
  const Device device = operands_.device_of(tensor, value, subject.name);
  if (device_ && device != *device_) {
    subject.reject("is on " + to_string(device) + ", but the arrays before it are on " + to_string(*device_) +
                   "; move them to one device");
  }
  device_ = device;
  arrays_.push_back(value);
  if (!wanted.points_to_const) written_.push_back(value);
  return address;
}

void* KernelArguments::pointer_to_new(const WantedOutput& wanted, const NamedParameter& parameter) {
  const Subject subject{kernel_, parameter.name.c_str()};
  if (operands_.library() == nullptr)
    subject.reject("is an Output, but no argument is an array that says of what kind it should be");
  if (parameter.type.points_to_const) subject.reject("is an Output, but the kernel's pointer is to const");
  if (!elements_fit(dlpack_type(wanted.dtype), parameter.type))
    reject_argument(subject, std::string("an Output of ") + element_type(wanted.dtype).numpy_name, parameter.type);
  Output made = operands_.make(wanted.dtype, wanted.sizes);
  outputs_.push_back(std::move(made.object));
  return made.view.data();
}

nb::object KernelArguments::results() const {
  if (outputs_.empty()) return nb::none();
  if (outputs_.size() == 1) return operands_.result(outputs_.front());
  nb::list all;
  for (const nb::object& output : outputs_) all.append(operands_.result(output));
  return nb::tuple(all);
}

}  // namespace shapejit::python
