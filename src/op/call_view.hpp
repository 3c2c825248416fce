// Reads an operator's struct through its declaration.
#pragma once

#include "op/declaration.hpp"

namespace shapejit::detail {

using Integers = std::optional<std::span<const std::int64_t>>;

inline std::uintptr_t address_of(const Tensor& tensor) { return reinterpret_cast<std::uintptr_t>(tensor.data()); }

RankInfo rank_info_of(const Group* group);

// With its leading axes as one, so that it has `axes` in all. None if no one stride steps through them.
std::optional<Tensor> with_leading_flattened(const Tensor& tensor, std::size_t axes);

struct CallView {
  const Declaration& declaration;
  const void* call;
  RankInfo ranks;

  template <class T>
  [[nodiscard]] const T& field(std::size_t index) const {
    return *reinterpret_cast<const T*>(static_cast<const std::byte*>(call) + declaration.slots[index].offset);
  }

  // Null if it is absent, or no tensor.
  [[nodiscard]] const Tensor* tensor(std::size_t index) const {
    const Argument& argument = declaration.arguments()[index];
    if (argument.kind != Argument::Kind::tensor) return nullptr;
    if (!argument.optional) return &field<Tensor>(index);
    const auto& given = field<std::optional<Tensor>>(index);
    return given ? &*given : nullptr;
  }

  [[nodiscard]] double real(std::size_t index) const {
    return declaration.slots[index].bytes == sizeof(double) ? field<double>(index) : field<float>(index);
  }

  // Whether the call reads this tensor on the host.
  [[nodiscard]] bool is_on_host(std::size_t index) const {
    const Tensor* given = tensor(index);
    return given != nullptr && declaration.arguments()[index].may_be_on_host && given->device() == Device::host() &&
           tensor(0)->device() != Device::host();
  }

  // What "..." stands for.
  [[nodiscard]] std::span<const std::int64_t> rest() const;

  [[nodiscard]] std::int64_t value_of(const Formula& formula) const;

  // What the declaration asks of a tensor.
  [[nodiscard]] Dims sizes_of(std::size_t index) const;
  [[nodiscard]] DType dtype_of(std::size_t index) const;

  // A hash of all that the ranks must agree on.
  [[nodiscard]] std::uint32_t agreement() const;
};

inline Group* group_in(const Declaration& declaration, const void* call) {
  if (!declaration.signature.collective) return nullptr;
  return *reinterpret_cast<Group* const*>(static_cast<const std::byte*>(call) + declaration.group_offset);
}

inline CallView view_of(const Declaration& declaration, const void* call) {
  return {.declaration = declaration, .call = call, .ranks = rank_info_of(group_in(declaration, call))};
}

// The line of a shape list that has a checked call's plans.
ListedShape shape_of(const CallView& call);

void check_inputs(const CallView& call);

// The inputs, then the outputs and what they overlap.
void check_call(const CallView& call);

// "f32, bf16 or f16".
std::string listed_types(std::span<const DType> types);

}  // namespace shapejit::detail
