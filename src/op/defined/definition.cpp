#include "op/defined/definition.hpp"

#include "engine/engine_state.hpp"
#include "op/call_view.hpp"
#include "op/formula.hpp"

namespace shapejit::detail {
namespace {

constexpr std::uintptr_t kVectorBytes = 16;

void check_layout(const CallView& call, std::size_t index) {
  const Argument& argument = call.declaration.arguments()[index];
  const Definition::Layout& layout = call.declaration.definition->layouts[index];
  const Tensor& tensor = *call.tensor(index);
  if (tensor.elements() == 0) return;
  const auto refuse = [&](const std::string& reason) {
    reject("{}: {} {}", call.declaration.name(), argument.name, reason);
  };
  if (!layout.strides && !tensor.is_contiguous()) {
    refuse(text("is not contiguous (sizes {}, strides {}); pass a copy that is{}", to_string(tensor.sizes()),
                to_string(tensor.strides()),
                argument.role == Argument::Role::output ? "" : ", or declare it 'strided' and take its strides"));
  }
  if (argument.leading_of && !with_leading_flattened(tensor, argument.sizes.size())) {
    refuse(text("has leading axes that no one stride steps through (sizes {}, strides {}); pass a contiguous copy",
                to_string(tensor.sizes()), to_string(tensor.strides())));
  }
  if (layout.aligned && reinterpret_cast<std::uintptr_t>(tensor.data()) % kVectorBytes != 0)
    refuse(text("is declared 'aligned', but its address is not a multiple of {}; pass a copy", kVectorBytes));
}

void put_tensor(const CallView& call, std::size_t index, Word* args) {
  const Tensor* tensor = call.tensor(index);
  Word* own = args + Definition::word_of(index);
  own[1] = static_cast<Word>(tensor != nullptr ? tensor->dtype() : call.dtype_of(index));
  if (tensor == nullptr) return;
  own[0] = reinterpret_cast<Word>(tensor->data());
  const auto strides = call.declaration.definition->layouts[index].strides;
  if (!strides || tensor->elements() == 0) return;
  const Argument& argument = call.declaration.arguments()[index];
  const Tensor flat = argument.leading_of ? *with_leading_flattened(*tensor, argument.sizes.size()) : *tensor;
  std::ranges::copy(flat.strides(), args + *strides);
}

void put_group(const Declaration& declaration, const Group& group, Word* args) {
  const Definition& definition = *declaration.definition;
  args[Definition::kMaxBlocksWord] = group.max_blocks();
  args[Definition::kPeersWord] = reinterpret_cast<Word>(group.peers().table);
  const Word wanted = definition.value_of(definition.peer_bytes, args, definition.spec.kernel.constants);
  if (const std::size_t held = group.state().shared_bytes(); std::cmp_greater(wanted, held)) {
    reject("{}: this call needs {} bytes of the group's shared memory, which has {}; make it with more shared_bytes",
           declaration.name(), wanted, held);
  }
}

}  // namespace

std::optional<DType> dtype_in(const Constant::Value& value) {
  if (const auto* own = std::get_if<CudaType>(&value)) return *own == CudaType::half ? DType::f16 : DType::bf16;
  return std::holds_alternative<DType>(value) ? std::optional(std::get<DType>(value)) : std::nullopt;
}

std::optional<Word> whole_value(const Constant::Value& value) {
  return std::visit(
      []<class T>(T held) -> std::optional<Word> {
        if constexpr (std::is_integral_v<T>) return static_cast<Word>(held);
        return std::nullopt;
      },
      value);
}

Word Definition::value_of(const Formula& formula, const Word* args, std::span<const Constant> constants) const {
  return evaluate(formula, [&](const Formula& leaf) {
    if (leaf.name == "ranks" || leaf.name == "max_blocks")
      return args[leaf.name == "ranks" ? kRanksWord : kMaxBlocksWord];
    if (const auto named = std::ranges::find(numbers, leaf.name, &Named::name); named != numbers.end())
      return args[named->word];
    return whole_value(std::ranges::find(constants, leaf.name, &Constant::name)->value).value();
  });
}

void check_defined(const Declaration& declaration, const void* call, const RankInfo& ranks) {
  const CallView view{.declaration = declaration, .call = call, .ranks = ranks};
  for (const Key& key : declaration.keys) {
    if (key.kind != Key::Kind::size || view.value_of(key.in_call) >= 0) continue;
    reject("{}: the size {} comes to {}; see the signature, {}", declaration.name(), key.name,
           view.value_of(key.in_call), declaration.definition->spec.signature);
  }
  const auto in_call = [&](const Formula& leaf) -> Word {
    if (leaf.op == Formula::Op::ranks) return ranks.ranks;
    const auto index = declaration.find_argument(leaf.name);
    return view.value_of(index ? Formula{.op = Formula::Op::scalar, .value = static_cast<Word>(*index)}
                               : declaration.find_key(leaf.name)->in_call);
  };
  for (std::size_t i = 0; i < declaration.slots.size(); ++i) {
    const Argument& argument = declaration.arguments()[i];
    if (argument.role == Argument::Role::output || view.tensor(i) == nullptr) continue;
    check_layout(view, i);
    for (std::size_t axis = 0; axis < argument.sizes.size(); ++axis) {
      if (evaluate(declaration.slots[i].axes[axis], in_call) == view.value_of(argument.sizes[axis])) continue;
      reject("{}: {} is {}, but no whole sizes make that [{}]", declaration.name(), argument.name,
             to_string(view.tensor(i)->sizes()), join(declaration.slots[i].axis_names, ", "));
    }
  }
}

std::string prepare_defined(const Declaration& declaration, const void* call, const RankInfo& ranks, Word* args) {
  const Definition& definition = *declaration.definition;
  const CallView view{.declaration = declaration, .call = call, .ranks = ranks};
  bool has_work = declaration.signature.collective;  // its peers may wait for it
  for (std::size_t i = 0; i < declaration.slots.size(); ++i) {
    const Argument& argument = declaration.arguments()[i];
    if (argument.kind == Argument::Kind::real) {
      args[Definition::word_of(i)] = std::bit_cast<Word>(view.real(i));
      args[Definition::word_of(i) + 1] = std::bit_cast<std::uint32_t>(static_cast<float>(view.real(i)));
    }
    if (argument.kind != Argument::Kind::tensor) continue;
    if (argument.role == Argument::Role::output) check_layout(view, i);
    put_tensor(view, i, args);
    const Tensor* tensor = view.tensor(i);
    has_work = has_work || (argument.role != Argument::Role::input && tensor != nullptr && tensor->elements() != 0);
  }
  for (const Definition::Named& number : definition.numbers) args[number.word] = view.value_of(number.in_call);
  args[Definition::kRanksWord] = ranks.ranks;
  args[Definition::kMaxBlocksWord] = abi::kMaxTeamBlocks;
  if (const Group* group = group_in(declaration, call)) put_group(declaration, *group, args);

  std::vector<Word> problem{has_work ? 0 : 1};
  for (const Definition::Type& type : definition.types)
    problem.push_back(args[Definition::word_of(declaration.find_key(type.name)->argument) + 1]);
  for (const Definition::Named& number : definition.numbers) {
    if (is_capitalised(number.name)) problem.push_back(args[number.word]);
  }
  return {reinterpret_cast<const char*>(problem.data()), problem.size() * sizeof(Word)};
}

}  // namespace shapejit::detail
