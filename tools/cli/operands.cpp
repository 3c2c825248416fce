#include "operands.hpp"

#include <algorithm>
#include <cstring>

namespace shapejit::cli {
namespace {

constexpr std::int64_t kAlignment = 256;

// As views are named.
std::string in_lower_case(std::string name) {
  for (char& letter : name) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return name;
}

// Where an array's elements lie, in bytes from the aligned address that its view starts from.
struct Placement {
  const Array* array;
  Dims strides;
  std::int64_t offset;

  [[nodiscard]] std::int64_t reach(int direction) const {
    std::int64_t elements = direction > 0 ? 1 : 0;
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      if (strides[axis] * direction > 0) elements += (array->sizes()[axis] - 1) * strides[axis];
    }
    return offset + (array->elements() == 0 ? 0 : elements * size_of(array->dtype()));
  }

  // Calls `visit(place, position in the array, bytes)` for each run of adjacent elements.
  template <class Visit>
  void for_each_run(Visit visit) const {
    const Dims& sizes = array->sizes();
    const std::int64_t width = size_of(array->dtype());
    std::int64_t run = 1;
    for (std::size_t axis = sizes.size(); axis > 0 && (strides[axis - 1] == run || sizes[axis - 1] == 1); --axis)
      run *= sizes[axis - 1];
    for (std::int64_t index = 0; index < array->elements(); index += run) {
      std::int64_t place = offset;
      std::int64_t rest = index;
      for (std::size_t axis = sizes.size(); axis-- > 0; rest /= sizes[axis])
        place += rest % sizes[axis] * strides[axis] * width;
      visit(place, index * width, static_cast<std::size_t>(run * width));
    }
  }
};

}  // namespace

Operands::Operands(Engine& engine, const Shape& shape, const Arrays& inputs, Arrays outputs, Stream stream,
                   std::optional<Device> device)
    : outputs_(std::move(outputs)) {
  auto views = views_of(shape);
  std::map<std::string, std::vector<std::pair<std::string, Placement>>> by_buffer;
  for (const Arrays* arrays : {&inputs, &std::as_const(outputs_)}) {
    for (const auto& [name, array] : *arrays) {
      if (arrays == &outputs_ && inputs.contains(name)) continue;  // it is updated in place
      const View view = views[in_lower_case(name)];
      const Placement placement{.array = &array,
                                .strides = view.strides.value_or(contiguous_strides(array.sizes())),
                                .offset = view.offset + (view.base.empty() ? 0 : views[view.base].offset)};
      by_buffer[view.base.empty() ? name : view.base].emplace_back(name, placement);
    }
  }

  for (const auto& sharers : by_buffer) {
    std::int64_t begin = 0, end = 0;
    for (const auto& [name, placement] : sharers.second) {
      begin = std::min(begin, placement.reach(-1) & -kAlignment);
      end = std::max(end, placement.reach(1));
    }
    // An element that is never written must not pass for a result.
    std::vector<std::byte> image(static_cast<std::size_t>(end - begin), std::byte{0xff});
    const Buffer buffer(engine, image.size(), device);
    for (const auto& [name, placement] : sharers.second) {
      const Array& array = *placement.array;
      buffers_.emplace(name, buffer);
      tensors_.emplace(name, Tensor(buffer.data<std::byte>() + (placement.offset - begin), array.dtype(), array.sizes(),
                                    placement.strides, device.value_or(engine.current_device())));
      if (!inputs.contains(name)) continue;
      placement.for_each_run([&](std::int64_t place, std::int64_t position, std::size_t bytes) {
        std::memcpy(image.data() + (place - begin), array.bytes().data() + position, bytes);
      });
    }
    for (const auto& sharer : sharers.second) {
      if (!inputs.contains(sharer.first)) continue;
      sharer.second.for_each_run([&](std::int64_t place, std::int64_t position, std::size_t bytes) {
        if (std::memcmp(image.data() + (place - begin), sharer.second.array->bytes().data() + position, bytes) != 0)
          throw Error(ErrorKind::argument,
                      "elements of " + sharer.first +
                          " share memory, so it cannot hold this input; leave out its strides and base");
      });
    }
    buffer.upload(image, stream);
  }
}

std::size_t Operands::bytes() const {
  std::size_t total = 0;
  for (const auto& [name, tensor] : tensors_)
    total += static_cast<std::size_t>(tensor.elements() * size_of(tensor.dtype()));
  return total;
}

const Arrays& Operands::download(Stream stream) {
  for (auto& output : outputs_) {
    const Buffer& buffer = buffers_.at(output.first);
    const Tensor& tensor = tensors_.at(output.first);
    std::vector<std::byte> image(buffer.bytes());
    buffer.download(image, stream);
    const Placement placement{.array = &output.second,
                              .strides = tensor.strides(),
                              .offset = static_cast<std::byte*>(tensor.data()) - buffer.data<std::byte>()};
    placement.for_each_run([&](std::int64_t place, std::int64_t position, std::size_t bytes) {
      std::memcpy(output.second.bytes().data() + position, image.data() + place, bytes);
    });
  }
  return outputs_;
}

}  // namespace shapejit::cli
