#include "jit/compilers.hpp"

#include "core/c_locale.hpp"
#include "core/error.hpp"
#include "core/nvtx.hpp"
#include "jit/adaptation.hpp"
#include "jit/advice.hpp"

namespace shapejit::detail {
namespace {

// The name of one more symbol spells the types of the entry's parameters, even if the entry's own name does not. C++11
// has no variable templates.
std::string naming_of_parameters(const std::string& entry) {
  return text(R"(
#line 1 "<entry>"
#ifdef SHAPEJIT_EMULATOR
template <class> char {0} = 0;
extern "C" [[gnu::visibility("default")]] char* const shapejit_kept = &{0}<decltype(&{1})>;
#elif __cplusplus >= 201402L
template <class> __device__ char {0} = 0;
template __device__ char {0}<decltype(&{1})>;
#else
template <class> __global__ void {0}() {{}}
template __global__ void {0}<decltype(&{1})>();
#endif
)",
              kParameterTypesSymbol, entry);
}

Binary compile_as_it_is(Program program) {
  if (!program.built_in) program.source += naming_of_parameters(program.entry);
  return program.arch.emulated ? compile_for_emulator(program) : compile_with_nvrtc(program);
}

// Adapting reads C++ by its outward form, so a source gets no more of it than it needs.
Binary compile_or_adapt(const Program& program) {
  Adaptation tried{.program = program, .left_out = {}};
  std::string complaint;
  const auto attempt = [&]() -> std::optional<Binary> {
    try {
      return compile_as_it_is(tried.program);
    } catch (const Error& error) {
      if (program.built_in || error.kind() != ErrorKind::compile) throw;
      complaint = error.what();
      return std::nullopt;
    }
  };
  std::optional<Binary> binary = attempt();
  for (const Keep keep : {Keep::device_code, Keep::named_code}) {
    if (binary) break;
    Adaptation next = adapt(program, keep);
    if (next.program.source == tried.program.source && next.program.headers == tried.program.headers) break;
    tried = std::move(next);
    binary = attempt();
  }
  if (!binary) throw Error(ErrorKind::compile, complaint + advice_on(complaint, tried));
  return *std::move(binary);
}

}  // namespace

Binary compile_program(const Program& program) {
  return within_memory(program.label, [&] {
    const nvtx::Range range("compile " + program.label);
    const CLocale plain;
    check_files_unchanged(program);
    Binary binary = compile_or_adapt(program);
    check_files_unchanged(program);
    return binary;
  });
}

}  // namespace shapejit::detail
