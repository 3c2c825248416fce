#include "shapejit/call.hpp"

#include <bit>

#include "core/error.hpp"
#include "op/call_view.hpp"
#include "shapejit/any_operator.hpp"

namespace shapejit {
namespace detail {
namespace {

void set_operand(Call& call, const Declaration& declaration, std::size_t index, const Operand& operand) {
  using enum Argument::Kind;
  const Argument::Kind kind = declaration.probes[index].kind;
  const auto& value = operand.value;
  if (const auto* given = std::get_if<const Tensor*>(&value); given != nullptr && kind == tensor)
    return call.set_tensor(index, **given);
  if (const auto* given = std::get_if<double>(&value); given != nullptr && kind == real)
    return call.set_real(index, *given);
  if (const auto* given = std::get_if<std::int64_t>(&value)) {
    if (kind == integer) return call.set_integer(index, *given);
    if (kind == real) return call.set_real(index, static_cast<double>(*given));
  }
  if (const auto* given = std::get_if<bool>(&value); given != nullptr && kind == flag)
    return call.set_flag(index, *given);
  const Argument& argument = declaration.arguments()[index];
  if (argument.optional && std::holds_alternative<std::monostate>(value)) return;
  constexpr std::array kGiven{"absent", "a tensor", "a group", "a bool", "a float", "an integer"};
  constexpr std::array kWanted{"a tensor", "an integer",         "a number",
                               "a bool",   "set through a Call", "set through a Call"};
  reject("{}: {} is {}, but must be {}", declaration.name(), argument.name, kGiven.at(value.index()),
         kWanted.at(static_cast<std::size_t>(kind)));
}

Group* group_among(std::initializer_list<Operand> operands) {
  for (const Operand& operand : operands) {
    if (Group* const* group = std::get_if<Group*>(&operand.value)) return *group;
  }
  return nullptr;
}

}  // namespace
}  // namespace detail

using Kind = Argument::Kind;

[[gnu::hot]] Call::Call(const Operator& op, Group* group)
    : declaration_(op.declaration), missing_(op.declaration->required) {
  const detail::Declaration& declaration = *declaration_;
  for (std::uint32_t rest = declaration.optional; rest != 0; rest &= rest - 1) {
    const detail::Probe& probe = declaration.probes[std::countr_zero(rest)];
    if (probe.kind == Kind::tensor) {
      new (&fields_[probe.offset]) std::optional<Tensor>;
    } else {
      new (&fields_[probe.offset]) detail::Integers;
    }
  }
  if (declaration.signature.collective) {
    new (&fields_[declaration.group_offset]) Group*(group);
  } else if (group != nullptr) {
    detail::reject("{} runs on one rank, and takes no group", op.name);
  }
}

[[gnu::hot]] Call::Call(const AnyOperator& op, Group* group) : Call(op.declaration().op, group) {}

AnyOperator Call::op() const { return declaration_->op; }

[[gnu::hot]] void* Call::field(std::size_t index, Kind kind) {
  const std::vector<detail::Probe>& probes = declaration_->probes;
  if (index >= probes.size() || probes[index].kind != kind)
    detail::reject("{}: it has no argument {} of this kind; see its signature", declaration_->name(), index);
  missing_ &= ~(1U << index);
  return &fields_[probes[index].offset];
}

[[gnu::hot]] void Call::set_tensor(std::size_t index, const Tensor& tensor) {
  void* at = field(index, Kind::tensor);
  if ((declaration_->optional >> index & 1) != 0) {
    new (at) std::optional<Tensor>(tensor);
  } else {
    new (at) Tensor(tensor);
  }
}

void Call::set_integer(std::size_t index, std::int64_t value) { new (field(index, Kind::integer)) std::int64_t(value); }
void Call::set_flag(std::size_t index, bool value) { new (field(index, Kind::flag)) bool(value); }

[[gnu::hot]] void Call::set_real(std::size_t index, double value) {
  void* at = field(index, Kind::real);
  if (declaration_->probes[index].bytes == sizeof(double)) {
    new (at) double(value);
  } else {
    new (at) float(static_cast<float>(value));
  }
}

void Call::set_word(std::size_t index, std::string_view word) {
  void* at = field(index, Kind::word);
  declaration_->slots[index].parse(word, at);
}

void Call::set_integers(std::size_t index, std::span<const std::int64_t> values) {
  new (field(index, Kind::integers)) detail::Integers(values);
}

[[gnu::hot]] void Call::check_complete(bool with_outputs) const {
  for (std::uint32_t rest = missing_; rest != 0; rest &= rest - 1) {
    const Argument& argument = declaration_->arguments()[std::countr_zero(rest)];
    if (with_outputs || argument.role != Argument::Role::output)
      detail::reject("{}: {} has not been set", declaration_->name(), argument.name);
  }
}

[[gnu::hot]] TensorSpec Call::output(std::size_t index) const {
  check_complete(false);
  if (index >= declaration_->slots.size() || declaration_->arguments()[index].role != Argument::Role::output)
    detail::reject("{}: argument {} is no output", declaration_->name(), index);
  const detail::CallView view = detail::view_of(*declaration_, fields());
  return {.dtype = view.dtype_of(index), .sizes = view.sizes_of(index)};
}

void Call::check_inputs() const {
  check_complete(false);
  detail::check_inputs(detail::view_of(*declaration_, fields()));
}

[[gnu::hot]] void Call::queue(Engine& engine, Stream stream) const {
  if (Group* group = detail::group_in(*declaration_, fields()); missing_ != 0 && group != nullptr)
    group->refuse(stream);
  check_complete(true);
  detail::queue(*declaration_, engine, fields(), stream);
}

[[gnu::hot, gnu::flatten]] Call AnyOperator::bind(std::initializer_list<Operand> operands) const {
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

}  // namespace shapejit
