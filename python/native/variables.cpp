#include "variables.hpp"

#include "binding.hpp"

namespace shapejit::python {

void write_variable(const char* kernel_name, const UntypedKernel& kernel, const std::string& name, nb::handle value) {
  const Subject subject{kernel_name, "the value"};
  const Device device = without_gil([&] { return kernel.variable(name).device(); });
  const Stream stream = current_stream(device);
  const auto write = [&](const void* data, std::size_t bytes) {
    without_gil([&] { kernel.write(name, {static_cast<const std::byte*>(data), bytes}, stream); });
  };
  if (PyObject_CheckBuffer(value.ptr()) != 0) {
    const nb::bytes copy = nb::steal<nb::bytes>(PyBytes_FromObject(value.ptr()));
    if (!copy.is_valid()) throw nb::python_error();
    return write(copy.data(), copy.size());
  }
  if (library_of(value) == nullptr)
    subject.reject("is " + a_type(value) +
                   ", whose size is not known; pass an array, bytes, or a ctypes or NumPy value");
  Operands operands(kernel_name);
  const Tensor array = operands.read(value, subject.name);
  if (!array.is_contiguous()) subject.reject("is not contiguous; pass a copy that is");
  const auto bytes = static_cast<std::size_t>(array.elements() * size_of(array.dtype()));
  if (array.device() == Device::host()) return write(array.data(), bytes);
  if (array.device() != device)
    subject.reject("is on " + to_string(array.device()) + ", but the variable is on " + to_string(device));
  on_stream_of(operands, device, [&](Engine& /*engine*/, Stream of_array) {
    kernel.write(name, {static_cast<const std::byte*>(array.data()), bytes}, of_array);
  });
}

nb::bytes read_variable(const UntypedKernel& kernel, const std::string& name) {
  const Tensor variable = without_gil([&] { return kernel.variable(name); });
  std::vector<std::byte> bytes(static_cast<std::size_t>(variable.elements()));
  const Stream stream = current_stream(variable.device());
  without_gil([&] { kernel.read(name, bytes, stream); });
  return nb::bytes(bytes.data(), bytes.size());
}

}  // namespace shapejit::python
