#include "core/error.hpp"
#include "engine/engine_state.hpp"
#include "jit/assembler_report.hpp"
#include "jit/compilers.hpp"
#include "shapejit/engine.hpp"

namespace shapejit {

Usage Engine::usage(const KernelSpec& spec, std::string_view arch) {
  using namespace detail;
  Program program = make_program(spec, parse_arch(arch));
  if (program.arch.emulated)
    reject("{}: the emulator has no registers; name a GPU's architecture, such as sm_90", program.name);
  const std::string stored = state_->resources().store.get(program)->binary.usage;
  if (!stored.empty()) return parse_usage(stored);
  // Neither the first release nor a built-in template asks the assembler for its figures.
  if (program.built_in) program.options.emplace_back("--ptxas-options=-v");
  return parse_usage(compile_program(program).usage);
}

}  // namespace shapejit
