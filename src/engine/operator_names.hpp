// The users' operators that an engine knows by name.
#pragma once

#include <map>

#include "core/leaf_mutex.hpp"
#include "shapejit/any_operator.hpp"

namespace shapejit::detail {

class OperatorNames {
 public:
  // It replaces any other of its name.
  void add(const AnyOperator& op);

  // One that was added, or the first that a bundle defines, or a built-in one.
  AnyOperator find(std::string_view name, std::span<const std::string> bundles);

 private:
  LeafMutex mutex_;
  std::map<std::string, AnyOperator> known_;  // by lowercase name
};

}  // namespace shapejit::detail
