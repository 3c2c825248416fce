#include <cstring>

#include "core/text.hpp"
#include "engine/engine_state.hpp"
#include "op/keys.hpp"

namespace shapejit::detail {
namespace {

constexpr std::intptr_t kWidestAccess = 16;

std::intptr_t signed_address(const Tensor& tensor) { return reinterpret_cast<std::intptr_t>(tensor.data()); }

// A shape gives "..." a fixed number of axes. Any other number become one, which is evenly spaced if they are.
Tensor with_rest_axes(const Tensor& tensor, std::size_t leading, std::size_t wanted) {
  if (tensor.sizes().size() == leading + wanted) return tensor;
  std::vector<std::int64_t> sizes(tensor.sizes().begin(), tensor.sizes().begin() + leading);
  std::vector<std::int64_t> strides(tensor.strides().begin(), tensor.strides().begin() + leading);
  std::int64_t length = 1, step = 1;
  bool even = true;
  for (std::size_t axis = tensor.sizes().size(); axis > leading; length *= tensor.sizes()[--axis]) {
    if (tensor.sizes()[axis - 1] <= 1) continue;
    if (length == 1) step = tensor.strides()[axis - 1];
    even = even && tensor.strides()[axis - 1] == length * step;
  }
  sizes.resize(leading + wanted, 1);
  sizes.back() = length;
  strides.resize(leading + wanted, step);
  Dims spaced = contiguous_strides(Dims(sizes));
  for (std::size_t axis = 0; axis < spaced.size(); ++axis) spaced[axis] *= 2;
  return {tensor.data(), tensor.dtype(), Dims(sizes), even ? Dims(strides) : spaced, tensor.device()};
}

// A group of one is a lone rank whose rank axis has one entry.
Tensor with_rank_axis(const Tensor& tensor) {
  std::vector<std::int64_t> sizes{1}, strides{0};
  sizes.insert(sizes.end(), tensor.sizes().begin(), tensor.sizes().end());
  strides.insert(strides.end(), tensor.strides().begin(), tensor.strides().end());
  return {tensor.data(), tensor.dtype(), Dims(sizes), Dims(strides), tensor.device()};
}

// The call as a shape can hold it.
Call as_in_shape(const CallView& call) {
  const Declaration& declaration = call.declaration;
  Call plain(declaration.op);
  std::memcpy(plain.fields(), call.call, declaration.struct_bytes);
  for (std::size_t i = 0; i < declaration.slots.size(); ++i) {
    const Argument& argument = declaration.arguments()[i];
    const Tensor* given = call.tensor(i);
    if (given == nullptr) continue;
    if (argument.leading_of) plain.set_tensor(i, with_leading_flattened(*given, argument.sizes.size()).value());
    if (argument.has_rest)
      plain.set_tensor(i, with_rest_axes(*given, argument.sizes.size(), declaration.rest_keys.size()));
    if (argument.has_rank_axis && call.ranks.grouped && call.ranks.ranks == 1)
      plain.set_tensor(i, with_rank_axis(*given));
  }
  return plain;
}

// Sizes and types are always written, and scalars where they are not the default.
void add_key(const CallView& call, const Key& key, Shape& shape) {
  if (key.kind == Key::Kind::size) shape[key.name] = std::to_string(call.value_of(key.in_call));
  if (key.kind == Key::Kind::type) {
    const Tensor* given = call.tensor(key.argument);
    if (given != nullptr || key.may_be_none) shape[key.name] = given != nullptr ? to_string(given->dtype()) : "none";
  }
  if (key.kind != Key::Kind::scalar) return;
  std::string value = key.fallback;
  switch (call.declaration.arguments()[key.argument].kind) {
    case Argument::Kind::integer: value = std::to_string(call.field<std::int64_t>(key.argument)); break;
    case Argument::Kind::real:
      value = call.declaration.definition ? text("{}", call.real(key.argument))
                                          : text("{}", call.field<float>(key.argument));
      break;
    case Argument::Kind::flag: value = text("{}", call.field<bool>(key.argument)); break;
    default: break;
  }
  if (value != key.fallback) shape[key.name] = value;
}

void add_tensor(const CallView& call, std::size_t index, Shape& shape) {
  const Declaration& declaration = call.declaration;
  const Argument& argument = declaration.arguments()[index];
  const Slot& slot = declaration.slots[index];
  const Tensor* tensor = call.tensor(index);
  const Key* presence = slot.presence.empty() ? nullptr : declaration.find_key(slot.presence);
  if (presence != nullptr && presence->kind == Key::Kind::other) {
    if (const std::string given = text("{}", tensor != nullptr); given != presence->fallback)
      shape[presence->name] = given;
  }
  if (tensor == nullptr || (presence != nullptr && presence->kind == Key::Kind::size && tensor->elements() == 0))
    return;
  const std::string usual = slot.type.empty() ? to_string(argument.dtypes[0]) : shape.at(slot.type);
  if (to_string(tensor->dtype()) != usual) shape[argument.name + ".dtype"] = to_string(tensor->dtype());
  if (call.is_on_host(index)) {
    shape[kHostKey] = "host";
    return;
  }
  const auto decimal = [](std::int64_t stride) { return std::to_string(stride); };
  if (!tensor->is_contiguous()) shape[argument.name + ".strides"] = join(texts_of(tensor->strides(), decimal), ",");
  if (const auto offset = signed_address(*tensor) % kWidestAccess; offset != 0)
    shape[argument.name + ".offset"] = std::to_string(offset);
}

// In a group, working in place means another offset on each rank, and a shape's views are rank 0's.
void add_overlaps(const CallView& original, const CallView& call, Shape& shape) {
  for (const Aliasing& rule : call.declaration.aliasings) {
    const Tensor *written = original.tensor(rule.written), *other = original.tensor(rule.other);
    if (written == nullptr || other == nullptr || !written->may_overlap(*other) ||
        (rule.in_place && call.ranks.ranks > 1))
      continue;
    const std::string& name = call.declaration.arguments()[rule.written].name;
    if (shape.emplace(name + ".base", call.declaration.arguments()[rule.other].name).second)
      shape[name + ".offset"] = std::to_string(signed_address(*written) - signed_address(*other));
  }
}

}  // namespace

ListedShape shape_of(const CallView& call) {
  const Declaration& declaration = call.declaration;
  const int ranks = call.ranks.ranks;
  const Call plain = as_in_shape(call);
  const CallView view{.declaration = declaration, .call = plain.fields(), .ranks = ranks > 1 ? call.ranks : RankInfo()};
  ListedShape listed{.op = declaration.name(), .ranks = ranks};
  if (declaration.definition) listed.defined = declaration.op;
  for (const Key& key : declaration.keys) add_key(view, key, listed.shape);
  for (std::size_t i = 0; i < declaration.slots.size(); ++i) add_tensor(view, i, listed.shape);
  add_overlaps(call, view, listed.shape);
  if (ranks == 1) listed.shape.erase(declaration.zigzag);
  if (ranks > 1 && call.ranks.slot_bytes != slot_bytes_for(GroupOptions().heap_bytes, ranks))
    listed.shape["heap_bytes"] = std::to_string(std::int64_t{2} * ranks * call.ranks.slot_bytes);
  if (declaration.to_keys) declaration.to_keys(view.call, view.ranks, listed.shape);
  return listed;
}

}  // namespace shapejit::detail
