#include "shapejit/any_operator.hpp"

#include "engine/engine_state.hpp"
#include "lists/operator_lines.hpp"
#include "op/defined/definition.hpp"
#include "op/formula.hpp"
#include "op/keys.hpp"

namespace shapejit {

AnyOperator::AnyOperator(const OperatorSpec& spec)
    : declaration_(&detail::declare_defined(spec, detail::id_of(spec))) {}

const std::string& AnyOperator::name() const { return declaration_->name(); }
const std::string& AnyOperator::keys() const { return declaration_->help; }
const Signature& AnyOperator::signature() const { return declaration_->signature; }
std::string AnyOperator::full_name() const { return planner().full_name(); }
const detail::Planner& AnyOperator::planner() const { return declaration_->planner; }
bool AnyOperator::has_reference() const { return static_cast<bool>(declaration_->reference); }

const OperatorSpec* AnyOperator::spec() const {
  return declaration_->definition ? &declaration_->definition->spec : nullptr;
}

std::optional<GroupOptions> AnyOperator::group_options(const Shape& shape, int ranks) const {
  GroupOptions options = group_options_of(shape);
  if (spec() == nullptr || !signature().collective) return ranks > 1 ? std::optional(options) : std::nullopt;
  const detail::Keys keys(*declaration_, shape, 0, ranks);
  const std::int64_t bytes = detail::evaluate(declaration_->definition->peer_bytes, [&](const Formula& leaf) {
    const auto constant = std::ranges::find(spec()->kernel.constants, leaf.name, &Constant::name);
    if (constant != spec()->kernel.constants.end()) return detail::whole_value(constant->value).value();
    return leaf.name == "ranks" ? std::int64_t{ranks} : keys.value_of(leaf);
  });
  options.shared_bytes = static_cast<std::size_t>(std::max<std::int64_t>(bytes, 1));
  return options;
}

AnyOperator define(Engine& engine, const OperatorSpec& spec) {
  const AnyOperator made(spec);
  engine.state().operators().add(made);
  return made;
}

AnyOperator Engine::op(std::string_view name) const { return state_->operators().find(name, *options().bundles); }

}  // namespace shapejit
