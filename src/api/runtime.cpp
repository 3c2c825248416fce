#include "shapejit/runtime.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

#include "core/error.hpp"
#include "device/cuda/foreign.hpp"
#include "engine/engine_state.hpp"

namespace shapejit {
namespace {

void check_fits(const char* what, std::size_t wanted, std::size_t held) {
  if (wanted > held) detail::reject("Buffer: {} needs {} bytes, but the buffer has {}", what, wanted, held);
}

// A GPU's memory is mapped without access. Where the system forbids the question, the answer is yes.
bool host_can_read(const void* address) {
  char byte = 0;
  const iovec to{.iov_base = &byte, .iov_len = 1}, from{.iov_base = const_cast<void*>(address), .iov_len = 1};
  return ::process_vm_readv(::getpid(), &to, 1, &from, 1, 0) == 1 || errno != EFAULT;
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

std::optional<Device> device_holding(const Engine& engine, const void* address) {
  if (engine.state().emulates()) return host_can_read(address) ? std::optional(Device::host()) : std::nullopt;
  const std::optional<int> gpu = detail::cuda::gpu_holding(address);
  return gpu ? std::optional(Device::cuda(*gpu)) : std::nullopt;
}

void order_streams(const Engine& engine, Stream earlier, Stream later, std::optional<Device> device) {
  if (earlier == later || engine.state().emulates()) return;  // the emulator has finished what was queued
  detail::cuda::order_streams(device.value_or(engine.current_device()).index, earlier, later);
}

TensorMap make_tensor_map(Engine& engine, const Tensor& tensor, const Dims& box, Swizzle swizzle) {
  return engine.state().context_state(tensor.device()).context()->tensor_map(tensor, box, swizzle);
}

}  // namespace shapejit
