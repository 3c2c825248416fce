// Arrays that offer only __cuda_array_interface__, which shapejit/_cuda_arrays.py reads. They come without a device, an
// allocator or a current stream.
#include <algorithm>
#include <bit>

#include "binding.hpp"

namespace shapejit::python {
namespace {

constexpr std::uintptr_t kLegacyStream = 1;  // in the interface, and in CUDA

bool is_legacy(Stream stream) { return std::bit_cast<std::uintptr_t>(stream) == kLegacyStream; }

// To ask that of the legacy stream is an error while another captures.
bool is_capturing(const Engine& target, Stream stream, Device device) {
  return !is_legacy(stream) && target.capturing(stream, device);
}

// What a CudaArray owns. The memory goes first, since it may be freed on the stream.
struct Allocation {
  OwnedStream stream;
  std::shared_ptr<void> memory;
};

nb::handle interface_module() {
  static nb::handle module;
  if (!module.is_valid()) module = nb::module_::import_("shapejit._cuda_arrays").release();
  return module;
}

nb::object new_cuda_array(Allocation allocation, Stream stream, DType dtype, const Dims& sizes) {
  const auto address = std::bit_cast<std::uintptr_t>(allocation.memory.get());
  return interface_module().attr("CudaArray")(address, tuple_of(sizes), element_type(dtype).numpy_name,
                                              std::bit_cast<std::uintptr_t>(stream),
                                              keeper_of(std::make_unique<Allocation>(std::move(allocation))));
}

[[noreturn]] void reject_interface(nb::handle array, Subject subject, const std::string& reason) {
  subject.reject("is " + a_type(array) + " whose __cuda_array_interface__ cannot be used: " + reason);
}

class CudaArrays final : public Library {
 public:
  CudaArrays() : Library("CUDA array (__cuda_array_interface__)", false) {}

  [[nodiscard]] bool imported() const override { return true; }

  [[nodiscard]] bool owns(nb::handle object) const override {
    const auto is_another = [&](const Library* other) { return other != this && other->owns(object); };
    return nb::cast<bool>(interface_module().attr("offers_interface")(object)) && !is_another(&torch_library()) &&
           std::ranges::none_of(adapted_libraries(), is_another);
  }

  [[nodiscard]] Description describe(nb::handle array, Subject subject) const override {
    nb::object layout;
    try {
      layout = interface_module().attr("layout_of")(array);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      reject_interface(array, subject, summary_of(error));
    }
    const auto address = nb::cast<std::uintptr_t>(layout.attr("address"));
    const nb::object sizes = layout.attr("shape");
    Engine& target = engine();
    std::optional<Device> device = without_gil([&] { return device_holding(target, std::bit_cast<void*>(address)); });
    if (!device && nb::cast<bool>(sizes.attr("__contains__")(0))) device = target.current_device();
    if (!device) {
      reject_interface(array, subject,
                       target.options().device == Backend::emulator
                           ? "its data is not on the host, as the emulator needs; unset SHAPEJIT_DEVICE"
                           : "its data is not in any memory that the driver knows");
    }
    const bool on_gpu = device->kind == Device::Kind::cuda;
    Description described =
        description_of(address, {on_gpu ? kDLCUDA : kDLCPU, device->index},
                       dlpack_type(parse_dtype(nb::str(layout.attr("dtype")).c_str())), sizes, layout.attr("strides"));
    described.read_only = nb::cast<bool>(layout.attr("read_only"));
    if (on_gpu) described.stream = std::bit_cast<Stream>(nb::cast<std::uintptr_t>(layout.attr("stream")));
    return described;
  }

  [[nodiscard]] Stream stream(Device device) const override { return private_stream(device); }

  // A result may outlive any stream of the caller's, so it names ours or the legacy one. PyTorch, which heeds neither,
  // is by default on the second.
  [[nodiscard]] nb::object empty(nb::handle like, DType dtype, const Dims& sizes) const override {
    const NamedStream model = place_of(like);
    const OwnedStream& own = private_stream(model.device);
    const Stream stream = model.stream == nullptr || is_legacy(model.stream) ? model.stream : own;
    const auto bytes =
        static_cast<std::size_t>(Tensor(nullptr, dtype, sizes, model.device).elements() * size_of(dtype));
    Engine& target = engine();
    auto memory = without_gil([&] { return target.workspace(bytes, stream, model.device); });
    return new_cuda_array({.stream = own, .memory = std::move(memory)}, stream, dtype, sizes);
  }

  // Misaligned elements have been refused, and all arrays are where the kernels run.
  [[nodiscard]] nb::object copy(nb::handle array) const override { return nb::borrow(array); }
  [[nodiscard]] nb::object moved_beside(nb::handle /*like*/, nb::handle array) const override { return copy(array); }

  [[nodiscard]] nb::object uploaded_beside(nb::handle like, const Array& values) const override {
    const NamedStream model = place_of(like);
    const OwnedStream& own = private_stream(model.device);
    Engine& target = engine();
    const auto buffer = without_gil([&] {
      if (is_capturing(target, model.stream, model.device))
        Subject{"shapejit", "a list this long"}.reject("cannot be captured in a graph; pass an array");
      auto made = std::make_shared<Buffer>(target, values.bytes().size(), model.device);
      made->upload(values.bytes(), own);
      return made;
    });
    return new_cuda_array({.stream = own, .memory = {buffer, buffer->data()}}, own, values.dtype(), values.sizes());
  }

 private:
  [[nodiscard]] NamedStream place_of(nb::handle array) const {
    const Description described = describe(array, {"shapejit", "the first array"});
    const DLDevice device = described.tensor.device;
    return {.device = device.device_type == kDLCUDA ? Device::cuda(device.device_id) : Device::host(),
            .stream = described.stream};
  }
};

const CudaArrays kCudaArrays;

}  // namespace

const Library& cuda_array_library() { return kCudaArrays; }

void between_streams(Engine& target, std::span<const NamedStream> named, Stream own, Device device,
                     const std::function<void(Engine&, Stream)>& work) {
  std::vector<Stream> others, captured;
  for (const NamedStream& each : named) {
    if (each.device != device) continue;  // the call will refuse that array
    (is_capturing(target, each.stream, device) ? captured : others).push_back(each.stream);
  }
  // A graph cannot wait for what lies outside it.
  const std::vector<Stream>& joined = captured.empty() ? others : captured;
  const Stream stream = captured.empty() ? own : captured.front();
  const auto hand_back = [&] {
    for (const Stream other : joined) order_streams(target, stream, other, device);
  };
  for (const Stream other : joined) order_streams(target, other, stream, device);
  try {
    work(target, stream);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::device) hand_back();  // some kernels may be under way
    throw;
  }
  hand_back();
}

}  // namespace shapejit::python
