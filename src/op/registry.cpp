// The built-in operators, by name.
#include <algorithm>

#include "core/error.hpp"
#include "op/declaration.hpp"

namespace shapejit {
namespace {

// By name. Never destroyed, since the host's static objects may still make calls.
std::vector<const Operator*>& registered() {
  static auto* const all = new std::vector<const Operator*>;
  return *all;
}

}  // namespace

const detail::Declaration* detail::add_to_registry(const Declaration* declaration) {
  const Operator& op = declaration->op;
  const auto at = std::ranges::lower_bound(registered(), op.name, {}, &Operator::name);
  if (at != registered().end() && (*at)->name == op.name) reject("{} is declared twice", op.name);
  registered().insert(at, &op);
  return declaration;
}

std::span<const Operator* const> operators() { return registered(); }

const Operator& find_operator(std::string_view name) {
  const auto found = std::ranges::find(registered(), detail::lowercase(name), &Operator::name);
  if (found != registered().end()) return **found;
  const auto names = detail::texts_of(registered(), &Operator::name);
  detail::reject("there is no operator '{}' (did you mean {}?); choose from {}", name, detail::nearest(name, names),
                 detail::join(names, ", "));
}

std::string arch_name(std::string_view arch) { return detail::parse_arch(arch).name(); }

}  // namespace shapejit
