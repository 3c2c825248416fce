// A kernel of your own that compiles in the background, while something else answers for it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "shapejit/engine.hpp"
#include "shapejit/error.hpp"
#include "shapejit/export.hpp"

namespace shapejit {
namespace detail {

// An AsyncKernel without its C++ signature.
class SHAPEJIT_API PendingKernel {
 public:
  // Without `parameters`, any will do.
  PendingKernel(Engine& engine, const KernelSpec& spec, std::optional<std::span<const std::uint32_t>> parameters,
                std::optional<Device> device);

  // Null while the fallback should serve.
  [[nodiscard]] const LoadedKernel* for_launch(std::optional<Stream> stream) const;
  [[nodiscard]] const LoadedKernel& wait() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace detail

template <class Signature>
class AsyncKernel;

// Made by compile_async. Copies share the kernel, and any thread may call one.
template <class... Parameters>
class AsyncKernel<void(Parameters...)> {
 public:
  using Exact = Kernel<void(Parameters...)>;
  using Fallback = std::function<void(const Launch&, const Parameters&...)>;

  AsyncKernel(detail::PendingKernel pending, Fallback fallback)
      : pending_(std::move(pending)), fallback_(std::move(fallback)) {
    if (!fallback_)
      throw Error(ErrorKind::argument, "compile_async: the fallback is empty; pass a kernel or a function");
  }

  // Launches the kernel if it is ready, and else calls the fallback. A stream that captures waits for the kernel.
  void operator()(const Launch& where, const Parameters&... arguments) const {
    const detail::LoadedKernel* loaded = pending_.for_launch(where.stream);
    if (loaded == nullptr) return fallback_(where, arguments...);
    const Exact exact(*loaded);
    exact(where, arguments...);
  }

  [[nodiscard]] bool ready() const { return pending_.for_launch(std::nullopt) != nullptr; }

  // Throws as Engine::compile would. Launches do not: after a failed compile they keep to the fallback.
  [[nodiscard]] Exact wait() const { return Exact(pending_.wait()); }

 private:
  detail::PendingKernel pending_;
  Fallback fallback_;
};

// The same for hosts that learn a kernel's signature at run time, and call the fallback themselves.
class UntypedAsyncKernel {
 public:
  UntypedAsyncKernel(Engine& engine, const KernelSpec& spec, std::optional<Device> device = {})
      : pending_(engine, spec, std::nullopt, device) {}

  // Given the stream of a launch, this waits if that stream captures.
  [[nodiscard]] bool ready(std::optional<Stream> stream = {}) const { return pending_.for_launch(stream) != nullptr; }
  [[nodiscard]] UntypedKernel wait() const { return UntypedKernel(pending_.wait()); }

 private:
  detail::PendingKernel pending_;
};

// Like Engine::compile, but returns at once. `fallback` may be another kernel, or any function of a launch and the
// arguments. With jit=off it serves for good unless the kernel is stored.
template <class Signature>
AsyncKernel<Signature> compile_async(Engine& engine, const KernelSpec& spec,
                                     typename AsyncKernel<Signature>::Fallback fallback,
                                     std::optional<Device> device = {}) {
  return {detail::PendingKernel(engine, spec, Kernel<Signature>::kParameters, device), std::move(fallback)};
}

}  // namespace shapejit
