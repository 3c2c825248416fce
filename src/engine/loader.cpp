#include "engine/loader.hpp"

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/nvtx.hpp"

namespace shapejit::detail {

std::shared_ptr<const Function> Loader::load(const Stored& kernel) {
  return functions_.get(kernel->record.key, [&] {
    const nvtx::Range range("load " + kernel->binary.name);
    return context_->load(kernel->binary);
  });
}

std::shared_ptr<const Function> Loader::load(const Program& program) {
  KernelStore& store = resources_.store;
  const Stored kernel = resources_.options.jit == Jit::off ? store.find(program) : store.get(program);
  if (!kernel) throw Error(ErrorKind::unavailable, describe_miss(program.label, ""));
  return load(kernel);
}

void Loader::warn_once(const std::string& message) {
  warnings_.get(message, [&] {
    log_warning(message);
    return true;
  });
}

std::string Loader::describe_miss(const std::string& what, const std::string& line) const {
  const std::string arch = context_->properties().arch.name();
  const std::vector<std::string>& bundles = *resources_.options.bundles;
  const std::string target = text("--arch {} -o {}", arch, bundles.empty() ? "bundle" : shell_word(bundles.front()));
  return text("{} is not precompiled for {}, and SHAPEJIT_JIT is off; {}{}", what, arch,
              line.empty()
                  ? text("run with SHAPEJIT_TRACE=shapes.jsonl, then `shapejit precompile shapes.jsonl {}`", target)
                  : text("build it with `echo {} | shapejit precompile - {}`", shell_word(line), target),
              bundles.empty() ? ", and set SHAPEJIT_BUNDLE=bundle" : "");
}

}  // namespace shapejit::detail
