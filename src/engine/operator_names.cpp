#include "engine/operator_names.hpp"

#include <algorithm>
#include <mutex>

#include "core/text.hpp"
#include "lists/list_contents.hpp"

namespace shapejit::detail {

void OperatorNames::add(const AnyOperator& op) {
  const std::lock_guard lock(mutex_);
  known_.insert_or_assign(lowercase(op.name()), op);
}

AnyOperator OperatorNames::find(std::string_view name, std::span<const std::string> bundles) {
  const std::string wanted = lowercase(name);
  std::unique_lock lock(mutex_);
  if (known_.contains(wanted)) return known_.at(wanted);
  std::vector<std::string> others = names_in(known_);
  lock.unlock();
  if (std::ranges::count(operators(), wanted, &Operator::name) > 0) return find_operator(name);

  for (const std::string& bundle : bundles) {
    const ShapeList list = ShapeList::read(bundle);
    if (const auto found = find_defined(list.contents(), name)) {
      lock.lock();
      return known_.emplace(wanted, *found).first->second;
    }
    for (const ListedOperator& listed : list.contents().operators) others.push_back(listed.op.name());
  }
  reject_operator(name, others);
}

}  // namespace shapejit::detail
