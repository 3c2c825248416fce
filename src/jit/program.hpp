// From a KernelSpec to all that a compiler needs, and the key that stands for it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/arch.hpp"
#include "shapejit/kernel.hpp"

namespace shapejit::detail {

struct Program {
  std::string name;   // safe in a path
  std::string label;  // the name and the first constants, safe in a path
  std::string key;
  std::string contents;  // a hash of all that is in the key but the architecture
  Arch arch;
  bool built_in = false;
  std::string source;
  std::string entry;
  std::map<std::string, std::string> headers;  // those from memory that the source can reach
  std::vector<std::string> files;              // the paths of those on disk
  std::string files_digest;                    // of their names and text
  std::vector<std::string> include_paths;
  std::vector<std::string> options;
  std::map<std::string, std::string> macros;  // the constants that the source also defines for the preprocessor
};

// Checks the spec, and reads the headers that it includes. The key depends on their text, not on where they are.
Program make_program(const KernelSpec& spec, Arch arch);

// Throws if the headers on disk are no longer those in the key, since the compiler reads them for itself.
void check_files_unchanged(const Program& program);

// The key that the program has for another architecture.
std::string key_for(const Program& program, Arch arch);

// Changes with the release and with any built-in template.
std::string release_fingerprint();

// The expression for the address of the entry's parameter codes.
std::string signature_expression(const Program& program);

}  // namespace shapejit::detail
