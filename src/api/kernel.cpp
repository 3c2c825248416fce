#include "shapejit/kernel.hpp"

#include "core/error.hpp"
#include "device/context.hpp"
#include "api/parameters.hpp"

namespace shapejit {

std::vector<Parameter> UntypedKernel::parameters() const {
  std::vector<Parameter> all;
  for (const std::uint32_t code : parameter_codes()) all.push_back(detail::parameter_of(code));
  return all;
}

void UntypedKernel::operator()(const Launch& where, std::span<void*> arguments) const {
  if (arguments.size() != parameter_codes().size())
    detail::reject("the kernel takes {}, but the launch has {}", detail::counted(parameter_codes().size(), "parameter"),
                   arguments.size());
  launch(where, arguments.data());
}

namespace detail {

int LoadedKernel::occupancy(int threads, std::size_t shared_bytes) const {
  return function_->occupancy(threads, shared_bytes);
}

void* LoadedKernel::native_handle() const { return function_->native_handle(); }

std::span<const std::uint32_t> LoadedKernel::parameter_codes() const { return function_->parameters(); }

void LoadedKernel::launch(const Launch& launch, void** arguments) const { function_->launch(launch, arguments); }

}  // namespace detail
}  // namespace shapejit
