#include "op/call_view.hpp"

#include <numeric>

#include "engine/engine_state.hpp"
#include "op/formula.hpp"

namespace shapejit::detail {
namespace {

std::span<const std::int64_t> sizes_before(const Tensor& tensor, std::size_t last) {
  return {tensor.sizes().begin(), tensor.sizes().size() - std::min(last, tensor.sizes().size())};
}

std::int64_t product_of(std::span<const std::int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
}

}  // namespace

std::optional<Tensor> with_leading_flattened(const Tensor& tensor, std::size_t axes) {
  const auto leading = sizes_before(tensor, axes - 1);
  std::vector<std::int64_t> sizes{1}, strides{0};
  for (std::size_t axis = leading.size(); axis-- > 0; sizes[0] *= leading[axis]) {
    if (leading[axis] <= 1 || tensor.elements() == 0) continue;
    if (sizes[0] == 1) strides[0] = tensor.strides()[axis];
    if (tensor.strides()[axis] != sizes[0] * strides[0]) return std::nullopt;
  }
  sizes.insert(sizes.end(), tensor.sizes().begin() + leading.size(), tensor.sizes().end());
  strides.insert(strides.end(), tensor.strides().begin() + leading.size(), tensor.strides().end());
  return Tensor(tensor.data(), tensor.dtype(), Dims(sizes), Dims(strides), tensor.device());
}

[[gnu::hot]] RankInfo rank_info_of(const Group* group) {
  if (group == nullptr) return {};
  const GroupRank& own = group->state();
  return {.rank = own.rank(), .ranks = own.size(), .grouped = true, .slot_bytes = own.peers().slot_bytes};
}

std::span<const std::int64_t> CallView::rest() const {
  const std::size_t source = declaration.signature.rest_of;
  const Dims& sizes = tensor(source)->sizes();
  return {sizes.begin() + std::min(declaration.arguments()[source].sizes.size(), sizes.size()), sizes.end()};
}

[[gnu::hot]] std::int64_t CallView::value_of(const Formula& formula) const {
  return evaluate(formula, [this](const Formula& leaf) -> std::int64_t {
    if (leaf.op == Formula::Op::ranks) return ranks.ranks;
    if (leaf.op == Formula::Op::grouped) return ranks.grouped ? 1 : 0;
    const auto index = static_cast<std::size_t>(leaf.value);
    switch (declaration.arguments()[index].kind) {
      case Argument::Kind::tensor: {
        const Tensor* given = tensor(index);
        if (given == nullptr || leaf.op == Formula::Op::scalar) return given != nullptr ? 1 : 0;
        if (leaf.op == Formula::Op::leading) return product_of(sizes_before(*given, leaf.axis));
        const std::size_t axis = leaf.axis < 0 ? given->sizes().size() + leaf.axis : leaf.axis;
        return axis < given->sizes().size() ? given->sizes()[axis] : 0;
      }
      case Argument::Kind::integers: {
        const auto& list = field<Integers>(index);
        if (!list || leaf.op == Formula::Op::scalar) return list ? 1 : 0;
        std::uint64_t sum = 0;
        for (const std::int64_t value : *list) sum += static_cast<std::uint64_t>(value);
        return static_cast<std::int64_t>(sum);
      }
      case Argument::Kind::flag: return field<bool>(index) ? 1 : 0;
      case Argument::Kind::integer: return field<std::int64_t>(index);
      default: return 0;
    }
  });
}

[[gnu::hot]] Dims CallView::sizes_of(std::size_t index) const {
  const Argument& argument = declaration.arguments()[index];
  std::array<std::int64_t, 2 * Dims::kMax> sizes{};
  std::int64_t* end = sizes.data();
  const Tensor* model = argument.leading_of ? tensor(*argument.leading_of) : nullptr;
  if (model != nullptr)
    end = std::ranges::copy(sizes_before(*model, declaration.arguments()[*argument.leading_of].sizes.size() - 1), end)
              .out;
  const bool skips_first = model != nullptr || (argument.has_rank_axis && ranks.grouped);
  for (const Formula& size : std::span(argument.sizes).subspan(skips_first ? 1 : 0)) *end++ = value_of(size);
  if (argument.has_rest) end = std::ranges::copy(rest(), end).out;
  return {std::span<const std::int64_t>(sizes.data(), end)};
}

[[gnu::hot]] DType CallView::dtype_of(std::size_t index) const {
  const Argument& argument = declaration.arguments()[index];
  const Tensor* model = argument.dtype_of ? tensor(*argument.dtype_of) : nullptr;
  return model != nullptr ? model->dtype() : argument.dtypes[0];
}

std::uint32_t CallView::agreement() const {
  std::vector<std::int64_t> values;
  const auto add_all = [&](std::span<const std::int64_t> list) {
    values.push_back(std::ssize(list));
    values.insert(values.end(), list.begin(), list.end());
  };
  const auto add_type = [&](const Tensor* of) { values.push_back(of != nullptr ? static_cast<int>(of->dtype()) : -1); };
  for (const std::string& name : declaration.agreed) {
    if (name == "...") {
      add_all(rest());
    } else if (const auto index = declaration.find_argument(name)) {
      const Argument::Kind kind = declaration.arguments()[*index].kind;
      if (kind == Argument::Kind::tensor) add_type(tensor(*index));
      if (kind == Argument::Kind::integers) add_all(field<Integers>(*index).value_or(std::span<const std::int64_t>()));
      values.push_back(value_of({.op = Formula::Op::scalar, .value = static_cast<std::int64_t>(*index)}));
    } else if (const Key& key = *declaration.find_key(name); key.kind == Key::Kind::type) {
      add_type(tensor(key.argument));
    } else {
      values.push_back(value_of(key.in_call));
    }
  }
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(std::int64_t));
  // Values without the top bit are the group's own.
  return static_cast<std::uint32_t>(hash64(declaration.name()) ^ hash64(bytes)) | 1U << 31;
}

}  // namespace shapejit::detail
