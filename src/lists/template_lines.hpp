// A user's template as lines of a shape list: one that defines it, and one for each of its kernels.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/json.hpp"
#include "jit/program.hpp"
#include "lists/header_tree.hpp"

namespace shapejit::detail {

// A template's line has format 3 if it names a header library, 2 if a path, a name or an option is not UTF-8, and
// else 1.
inline constexpr int kTemplateFormat = 3;

// All that its kernels share, with the headers that it reads from disk.
struct Template {
  KernelSpec spec;  // with no entry, name or constants
  HeaderTree files{};
  std::string id{};  // a hash of the rest
};

struct ListedKernel {
  std::shared_ptr<const Template> of;
  std::string entry, name;
  std::vector<Constant> constants;
  std::string arch{}, where{};  // as in ListedShape
};

// Reads the headers that `spec` reaches.
ListedKernel capture(const KernelSpec& spec);

std::string format_definition(const Template& defined);
std::string format_kernel_line(const ListedKernel& kernel);

// Without "files", the result has none yet. Paths are relative to `start`. Throws Error or Json::exception.
Template parse_definition(const Json& fields, const std::string& start);
void identify(Template& defined);

// Of a string, or of {"hex": digits}.
std::string text_from_json(const Json& value);

// Of the object under `key`, in order; none if there is no such key.
Json::object_t members_of(const Json& fields, const char* key);

// A key is a name, perhaps after a type: "N", "unsigned N", "type T".
Constant parse_constant(const std::string& key, const Json& value);

}  // namespace shapejit::detail
