// Finds the headers that only a preprocessor's reading of a source shows.
#pragma once

#include "jit/includes.hpp"

namespace shapejit::detail {

struct CompilerInput {
  const std::string& source;
  const std::vector<std::string>& options;
  const std::vector<std::string>& include_paths;
  bool emulated;
};

// Adds those that `found` lacks after those that it has, so a source with none keeps the key that its plain includes
// give it. That covers any spelling of a directive, __has_include, and every name that macros or options can assemble.
void add_hidden_includes(const CompilerInput& input, const std::map<std::string, std::string>& headers,
                         Includes& found);

}  // namespace shapejit::detail
