#include "shapejit/kernel.hpp"

#include <algorithm>

#include "api/parameters.hpp"
#include "core/error.hpp"
#include "device/context.hpp"

namespace shapejit {

std::vector<Parameter> UntypedKernel::parameters() const {
  auto all = detail::mapped<Parameter>(parameter_codes(), detail::parameter_of);
  const auto& types = function().symbols().parameter_types;
  for (std::size_t i = 0; types.size() == all.size() && i < all.size(); ++i) all[i].dtype = types[i];
  return all;
}

void UntypedKernel::operator()(const Launch& where, std::span<void*> arguments) const {
  if (arguments.size() != parameter_codes().size())
    detail::reject("the kernel takes {}, but the launch has {}", detail::counted(parameter_codes().size(), "parameter"),
                   arguments.size());
  launch(where, arguments.data());
}

namespace detail {
namespace {

void* whole_of(const Tensor& variable, std::string_view name, std::size_t bytes) {
  if (std::cmp_not_equal(variable.elements(), bytes))
    reject("the variable {} has {}, but the copy has {}", name, counted(variable.elements(), "byte"), bytes);
  return variable.data();
}

}  // namespace

int LoadedKernel::occupancy(int threads, std::size_t shared_bytes) const {
  return function_->occupancy(threads, shared_bytes);
}

void* LoadedKernel::native_handle() const { return function_->native_handle(); }

std::span<const std::uint32_t> LoadedKernel::parameter_codes() const { return function_->parameters(); }

Tensor LoadedKernel::variable(std::string_view name) const {
  const std::vector<ModuleVariable>& all = function_->symbols().variables;
  const auto found = std::ranges::find(all, name, &ModuleVariable::name);
  if (found != all.end()) return function_->variable(*found);
  const auto names = texts_of(all, &ModuleVariable::name);
  reject("the kernel has no __constant__ or __device__ variable '{}'{}", name,
         names.empty() ? "" : text(" (did you mean {}?)", nearest(name, names)));
}

void LoadedKernel::write(std::string_view name, std::span<const std::byte> from, Stream stream) const {
  function_->copy(whole_of(variable(name), name, from.size()), from.data(), from.size(), stream);
}

void LoadedKernel::read(std::string_view name, std::span<std::byte> to, Stream stream) const {
  function_->copy(to.data(), whole_of(variable(name), name, to.size()), to.size(), stream);
}

void LoadedKernel::launch(const Launch& launch, void** arguments) const {
  if (launch.grid.x != 0 && launch.grid.y != 0 && launch.grid.z != 0) function_->launch(launch, arguments);
}

}  // namespace detail
}  // namespace shapejit
