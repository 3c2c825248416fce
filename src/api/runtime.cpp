#include "shapejit/runtime.hpp"

#include "core/error.hpp"
#include "engine/engine_state.hpp"

namespace shapejit {
namespace {

void check_fits(const char* what, std::size_t wanted, std::size_t held) {
  if (wanted > held) detail::reject("Buffer: {} needs {} bytes, but the buffer has {}", what, wanted, held);
}

}  // namespace

Buffer::Buffer(Engine& engine, std::size_t bytes, std::optional<Device> device)
    : context_(engine.state().context_state(device).context()), memory_(context_->allocate(bytes)), bytes_(bytes) {}

Tensor Buffer::tensor(DType dtype, const Dims& sizes) const {
  const Tensor view(data(), dtype, sizes, context_->properties().info.device);
  check_fits("the tensor", static_cast<std::size_t>(view.elements() * size_of(dtype)), bytes_);
  return view;
}

void Buffer::upload(std::span<const std::byte> from, Stream stream) const {
  check_fits("the upload", from.size(), bytes_);
  context_->copy(data(), from.data(), from.size(), stream);
}

void Buffer::download(std::span<std::byte> to, Stream stream) const {
  check_fits("the download", to.size(), bytes_);
  context_->copy(to.data(), data(), to.size(), stream);
}

OwnedStream::OwnedStream(Engine& engine, std::optional<Device> device)
    : context_(engine.state().context_state(device).context()), stream_(context_->create_stream()) {}

Graph OwnedStream::capture(const std::function<void()>& queue) const { return context_->capture(stream_.get(), queue); }

Seconds OwnedStream::time(const std::function<void()>& queue) const { return context_->time(stream_.get(), queue); }

TensorMap make_tensor_map(Engine& engine, const Tensor& tensor, const Dims& box, Swizzle swizzle) {
  return engine.state().context_state(tensor.device()).context()->tensor_map(tensor, box, swizzle);
}

}  // namespace shapejit
