// What tokens may expand to, where it is not known which of a macro's definitions is in force. A real preprocessor
// cannot say: conditions depend on the compiler and its headers, which a machine that only reads bundles lacks.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "jit/directives.hpp"

namespace shapejit::detail {

// Stands, in a token, for a number that the compiler or its toolkit defines, such as __CUDA_ARCH__.
inline constexpr char kAnyNumber = '\1';

bool fits_pattern(std::string_view pattern, std::string_view name);

struct Macro {
  std::optional<std::vector<std::string>> parameters;  // none if it takes no parentheses
  bool variadic = false;
  SourceTokens body{};
};

class Macros {
 public:
  // From the operands of a #define. Earlier definitions stay.
  void define(const SourceTokens& operands);

  // The names of those that can expand to __has_include or its like.
  [[nodiscard]] std::set<std::string> asking_for_files() const;

  // One for each choice of definitions; none if there are too many to try. Given `only`, other macros are expanded
  // within arguments alone.
  [[nodiscard]] std::optional<std::vector<SourceTokens>> expansions(const SourceTokens& tokens,
                                                                    const std::set<std::string>* only = nullptr) const;

 private:
  std::map<std::string, std::map<std::string, Macro>> by_name_;  // and then by spelling
};

}  // namespace shapejit::detail
