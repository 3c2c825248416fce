#include "plan/built_in.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "jit/templates.hpp"

namespace shapejit::detail {

void check_arch(std::string_view op, Arch arch) {
  if (arch.sm < 80) fail(ErrorKind::unavailable, "{} needs sm_80 or later, not {}", op, arch.name());
}

KernelSpec built_in_spec(std::string_view file, std::vector<Constant> constants) {
  const auto files = template_files();
  const auto found = std::ranges::find(files, text("shapejit/{}.cu", file), &TemplateFile::name);
  if (found == files.end()) fail(ErrorKind::unavailable, "this build has no template {}.cu", file);
  std::string name(file);
  std::ranges::replace(name, '/', '.');
  return {.source = std::string(found->text),
          .entry = std::string(file.substr(file.rfind('/') + 1)),
          .constants = std::move(constants),
          .name = name};
}

KernelSpec barrier_spec(int ranks) { return built_in_spec("group/barrier", {{"kRanks", ranks}}); }

KernelSpec refusal_spec(int ranks) { return built_in_spec("group/refusal", {{"kRanks", ranks}}); }

KernelSpec relay_spec() { return built_in_spec("group/relay", {}); }

}  // namespace shapejit::detail
