#include <algorithm>

#include "core/text.hpp"
#include "op/defined/definition.hpp"

namespace shapejit::detail {
namespace {

// The emulator's kernels are functions already.
constexpr const char* kAsFunctions = R"(#ifndef SHAPEJIT_EMULATOR
#undef __global__
#define __global__ __device__
#undef __launch_bounds__
#define __launch_bounds__(...)
#endif
)";

// Any block must be able to launch.
constexpr const char* kAsKernel = R"(
#ifndef SHAPEJIT_EMULATOR
#undef __global__
#define __global__ __attribute__((global)) __attribute__((launch_bounds(1024)))
#endif
__global__
)";

bool has_conditionals(const std::string& source) {
  return std::ranges::any_of(split(source, '\n'), [](const std::string& line) {
    return line.find("if", line.find('#')) != std::string::npos;
  });
}

}  // namespace

KernelSpec with_sizes_at_launch(KernelSpec spec, std::span<const std::string> sizes, std::size_t passed) {
  const bool may_test_sizes =
      has_conditionals(spec.source) || !spec.include_paths.empty() ||
      std::ranges::any_of(spec.options, [](const std::string& option) { return option.starts_with("-I"); }) ||
      std::ranges::any_of(spec.headers, [](const auto& header) { return has_conditionals(header.second); });
  std::string before = "#include \"shapejit/common/any_size.cuh\"\n", stores;
  std::vector<std::string> parameters, arguments;
  for (const std::string& size : sizes) {
    before += text("__shared__ int {};\n", size);
    // #if would take a variable for 0, but cannot read this. It also breaks headers that use the name for their own.
    if (may_test_sizes) before += text("#define {0} (::{0})\n", size);
    parameters.push_back("int shapejit_size_" + size);
    stores += text(" {0} = shapejit_size_{0};", size);
  }
  for (std::size_t i = 0; i < passed; ++i) {
    arguments.push_back(text("shapejit_argument_{}", i));
    parameters.push_back(text("::shapejit::any_size::ParameterOf<{}, ShapejitKernel>::Type {}", i, arguments.back()));
  }
  spec.source = text(R"({0}{1}#line 1
{2}
using ShapejitKernel = decltype(&{3});{4}void shapejit_any_size({5}) {{
  if (threadIdx.x + threadIdx.y + threadIdx.z == 0) {{{6} }}
  __syncthreads();
  ::shapejit::any_size::Caller<ShapejitKernel, &{3}>::call({7});
}})",
                     before, kAsFunctions, spec.source, spec.entry, kAsKernel, join(parameters, ", "), stores,
                     join(arguments, ", "));
  spec.entry = "shapejit_any_size";
  spec.name += ".generic";
  return spec;
}

bool is_unused(const Parameter& parameter) {
  return !parameter.is_pointer && parameter.kind == Parameter::Kind::other && parameter.bytes == 3;
}

}  // namespace shapejit::detail
