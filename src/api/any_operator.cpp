#include "shapejit/any_operator.hpp"

#include "engine/engine_state.hpp"
#include "lists/operator_lines.hpp"
#include "op/defined/definition.hpp"
#include "op/formula.hpp"
#include "op/keys.hpp"

namespace shapejit {
namespace detail {
namespace {

[[gnu::hot]] void set_operand(Call& call, const Declaration& declaration, std::size_t index, const Operand& operand) {
  using enum Argument::Kind;
  const Argument& argument = declaration.arguments()[index];
  const auto& value = operand.value;
  if (const auto* given = std::get_if<const Tensor*>(&value); given != nullptr && argument.kind == tensor)
    return call.set_tensor(index, **given);
  if (const auto* given = std::get_if<double>(&value); given != nullptr && argument.kind == real)
    return call.set_real(index, *given);
  if (const auto* given = std::get_if<std::int64_t>(&value)) {
    if (argument.kind == integer) return call.set_integer(index, *given);
    if (argument.kind == real) return call.set_real(index, static_cast<double>(*given));
  }
  if (const auto* given = std::get_if<bool>(&value); given != nullptr && argument.kind == flag)
    return call.set_flag(index, *given);
  if (argument.optional && std::holds_alternative<std::monostate>(value)) return;
  constexpr std::array kGiven{"absent", "a tensor", "a group", "a bool", "a float", "an integer"};
  constexpr std::array kWanted{"a tensor", "an integer",         "a number",
                               "a bool",   "set through a Call", "set through a Call"};
  reject("{}: {} is {}, but must be {}", declaration.name(), argument.name, kGiven.at(value.index()),
         kWanted.at(static_cast<std::size_t>(argument.kind)));
}

Group* group_among(std::initializer_list<Operand> operands) {
  for (const Operand& operand : operands) {
    if (Group* const* group = std::get_if<Group*>(&operand.value)) return *group;
  }
  return nullptr;
}

}  // namespace
}  // namespace detail

AnyOperator::AnyOperator(const OperatorSpec& spec)
    : declaration_(&detail::declare_defined(spec, detail::id_of(spec))) {}

[[gnu::hot]] Call AnyOperator::bind(std::initializer_list<Operand> operands) const {
  const std::vector<std::size_t>& order = declaration_->signature.order;
  if (operands.size() > order.size())
    detail::reject("{}: it takes {}, but the call has {}", name(), detail::counted(order.size(), "operand"),
                   operands.size());
  Call call(declaration_->op, declaration_->signature.collective ? detail::group_among(operands) : nullptr);
  const std::size_t* index = order.data();
  for (const Operand& operand : operands) {
    if (*index != Signature::kGroup) {
      detail::set_operand(call, *declaration_, *index, operand);
    } else if (!std::holds_alternative<Group*>(operand.value)) {
      detail::reject("{}: operand {} must be a group", name(), index - order.data() + 1);
    }
    ++index;
  }
  return call;
}

[[gnu::hot, gnu::flatten]] void AnyOperator::operator()(Engine& engine, std::initializer_list<Operand> operands,
                                                        Stream stream) const {
  bool group_knows = false;
  try {
    const Call call = bind(operands);
    group_knows = true;
    call.queue(engine, stream);
  } catch (...) {
    if (Group* group = detail::group_among(operands); group != nullptr && !group_knows) group->refuse(stream);
    throw;
  }
}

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
