// Runs the host's compiler.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace shapejit::detail {

std::string host_compiler();

struct CompilerOutcome {
  bool ok;
  std::string output;
};

// No shell sees the arguments. The output passes through a file in `folder`.
CompilerOutcome run_host_compiler(std::vector<std::string> arguments, const std::filesystem::path& folder);

}  // namespace shapejit::detail
