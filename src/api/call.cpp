#include "shapejit/call.hpp"

#include "core/error.hpp"
#include "op/call_view.hpp"
#include "shapejit/any_operator.hpp"

namespace shapejit {

using Kind = Argument::Kind;

[[gnu::hot]] Call::Call(const Operator& op, Group* group) : declaration_(op.declaration), missing_(0) {
  const detail::Declaration& declaration = *declaration_;
  for (std::size_t i = 0; i < declaration.probes.size(); ++i) {
    void* at = &fields_[declaration.probes[i].offset];
    switch (declaration.probes[i].kind) {
      case detail::Probe::Kind::optional_tensor: new (at) std::optional<Tensor>; break;
      case detail::Probe::Kind::list: new (at) detail::Integers; break;
      default: missing_ |= 1U << i;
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
  const std::vector<Argument>& arguments = declaration_->arguments();
  if (index >= arguments.size() || arguments[index].kind != kind)
    detail::reject("{}: it has no argument {} of this kind; see its signature", declaration_->name(), index);
  missing_ &= ~(1U << index);
  return &fields_[declaration_->probes[index].offset];
}

[[gnu::hot]] void Call::set_tensor(std::size_t index, const Tensor& tensor) {
  void* at = field(index, Kind::tensor);
  if (declaration_->arguments()[index].optional) {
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

}  // namespace shapejit
