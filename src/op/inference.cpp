#include "op/inference.hpp"

#include <cmath>

#include "op/formula.hpp"

namespace shapejit::detail {
namespace {

void check_given(const Declaration& declaration, const std::string& name, const Array& array) {
  std::vector<std::string> names;
  for (const Argument& argument : declaration.arguments()) {
    if (argument.kind == Argument::Kind::tensor && argument.role != Argument::Role::output)
      names.push_back(argument.name);
  }
  if (std::ranges::count(names, name) == 0)
    reject("{}: there is no input '{}'; the inputs are {}", declaration.name(), name, join(names, ", "));
  const std::size_t axes = declaration.slots[*declaration.find_argument(name)].axes.size();
  if (array.sizes().size() != axes)
    reject("{}: {} is {}, but must have {} dimensions", declaration.name(), name, to_string(array.sizes()), axes);
}

// An axis of the whole problem implies its key if it has only one. Whatever else it names is about ranks.
void imply_size(const Declaration& declaration, const Formula& axis, std::int64_t size, Inference& inference) {
  std::vector<const Key*> keys;
  for (const Formula* leaf : leaves_of(axis)) {
    const Key* key = declaration.find_key(leaf->name);
    if (key != nullptr && key->kind == Key::Kind::size) keys.push_back(key);
  }
  if (keys.size() != 1 || (!keys[0]->required && keys[0]->fallback.empty())) return;
  if (const auto solved = solved_for(keys[0]->name, axis, {.value = size}))
    inference.imply(keys[0]->name, std::to_string(evaluate(*solved, [](const Formula& /*leaf*/) { return 1; })));
}

void infer_from(const Declaration& declaration, std::size_t index, const Array& array, Inference& inference) {
  const Slot& slot = declaration.slots[index];
  for (std::size_t axis = 0; axis < slot.axes.size(); ++axis)
    imply_size(declaration, slot.axes[axis], array.sizes()[axis], inference);
  if (!slot.presence.empty() && declaration.find_key(slot.presence)->fallback == "false")
    inference.imply(slot.presence, "true");
  if (!slot.implies_type) return;
  const std::vector<DType>& allowed = declaration.arguments()[index].dtypes;
  const bool converts = std::ranges::count(allowed, array.dtype()) == 0 && std::ranges::count(allowed, DType::f32) > 0;
  inference.imply(slot.type, to_string(converts ? DType::f32 : array.dtype()));
}

void conform(const Keys& keys, Arrays& inputs) {
  const TensorSpecs specs = keys.inputs();
  for (auto& [name, array] : inputs) {
    if (!specs.contains(name))
      reject("{}: {} is given, but the shape leaves it out; its inputs are {}", keys.op(), name,
             join(names_in(specs), ", "));
    const TensorSpec& spec = specs.at(name);
    if (array.sizes() != spec.sizes)
      reject("{}: {} is {}, but the shape needs {}", keys.op(), name, to_string(array.sizes()), to_string(spec.sizes));
    if (array.dtype() != spec.dtype) array = array.as(spec.dtype);
  }
}

}  // namespace

std::optional<std::string> Inference::given(std::string_view key) const {
  const auto found =
      std::ranges::find(shape_, lowercase(key), [](const auto& entry) { return lowercase(entry.first); });
  return found == shape_.end() ? std::nullopt : std::optional(found->second);
}

void Inference::imply(const std::string& key, const std::string& value) {
  if (!given(key)) shape_.emplace(key, value);
}

void provide_noise(const Keys& keys, Arrays& inputs, const std::string& name, double deviation,
                   std::mt19937_64& random) {
  const TensorSpecs specs = keys.inputs();
  if (inputs.contains(name) || !specs.contains(name)) return;
  Array& made = inputs.emplace(name, Array(specs.at(name).dtype, specs.at(name).sizes)).first->second;
  std::uniform_real_distribution<double> uniform(-std::sqrt(3.0) * deviation, std::sqrt(3.0) * deviation);
  const bool is_signed = element_type(made.dtype()).is_floating();
  for (std::int64_t i = 0, count = made.elements(); i < count; ++i)
    made.set(i, is_signed ? uniform(random) : std::abs(std::round(uniform(random))));
}

}  // namespace shapejit::detail

void shapejit::AnyOperator::complete(Shape& shape, Arrays& inputs, std::uint64_t seed) const {
  using namespace detail;
  const Declaration& declaration = *declaration_;
  for (const auto& [name, array] : inputs) check_given(declaration, name, array);
  Inference inference(shape, inputs);
  if (declaration.infer_keys && !inputs.empty()) declaration.infer_keys(inference);
  for (std::size_t i = 0; i < declaration.slots.size(); ++i) {
    const auto given = inputs.find(declaration.arguments()[i].name);
    if (given != inputs.end()) infer_from(declaration, i, given->second, inference);
  }
  const Keys keys(declaration, shape);
  conform(keys, inputs);

  // Before anything is made. How views and ranks bear on each other is checked once the ranks are known.
  Shape plain = shape;
  std::erase_if(plain, [&](const auto& entry) {
    const Key* key = declaration.find_key(entry.first);
    return key == nullptr || (key->kind == Key::Kind::size && !key->required && key->fallback.empty());
  });
  declaration.planner.problem_from_shape(plain, 1);

  std::mt19937_64 random(seed);
  if (declaration.make_inputs) declaration.make_inputs(keys, inputs, random);
  for (const Argument& argument : declaration.arguments()) provide_noise(keys, inputs, argument.name, 1, random);
  conform(keys, inputs);
}
