// Finds the headers that a source can reach, without a compiler.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "jit/directives.hpp"

namespace shapejit::detail {

struct Program;

struct Includes {
  std::map<std::string, std::string> from_memory;              // text by name: the caller's and the built-in ones
  std::vector<std::pair<std::string, std::string>> from_disk;  // name and text, in the order found
  std::vector<std::string> paths;                              // of those, in every way that they are reached
  std::set<std::pair<std::string, std::string>> named;         // the name and the real path of each
  std::vector<Directive> directives{};  // the conditions and macros of all; from add_hidden_includes
};

// Follows every plainly written #include, whatever #if it is under, and every header name that a #define holds. Names
// that are not found are the toolkit's, and count as part of the compiler. What this finds, and in what order, is in
// the keys of released bundles: teach new spellings to add_hidden_includes instead.
Includes find_includes(std::string_view source, const std::map<std::string, std::string>& headers,
                       const std::vector<std::string>& include_paths);

// Adds those that `found` lacks after those that it has, so a source with none keeps the key that its plain includes
// give it. That covers any spelling of a directive, __has_include, and every name that macros or options can assemble.
void add_hidden_includes(const Program& program, const std::map<std::string, std::string>& headers, Includes& found);

}  // namespace shapejit::detail
