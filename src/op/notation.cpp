#include "op/notation.hpp"

#include <numeric>

#include "core/text.hpp"
#include "op/formula.hpp"
#include "op/notation_text.hpp"

namespace shapejit::detail {
namespace {

class NotationReader {
 public:
  explicit NotationReader(DraftDeclaration& draft)
      : draft_(draft), made_(draft.made), arguments_(made_.signature.arguments) {}

  void read() {
    if (arguments_.empty() || arguments_.size() > Signature::kMostArguments)
      reject("it has {} arguments, but may have 1 to {}", arguments_.size(), Signature::kMostArguments);
    if (!is_tensor(0) || arguments_[0].optional || arguments_[0].role == Argument::Role::output)
      reject("its first argument must be an input tensor that is not optional");
    if (!std::ranges::is_partitioned(arguments_,
                                     [](const Argument& each) { return each.role != Argument::Role::output; }))
      reject("its outputs must come last");
    if (!made_.definition && (!made_.prepare || !made_.reference)) reject("it needs a planner and a reference");
    read_keys();
    std::vector<std::size_t> order(arguments_.size());
    std::iota(order.begin(), order.end(), 0);
    const std::vector<std::string> bodies = texts_of(order, [this](std::size_t i) { return read_name(i); });
    if (made_.signature.order.empty()) {
      made_.signature.order = order;
      if (made_.signature.collective) made_.signature.order.push_back(Signature::kGroup);
    }
    // So that a size is not taken from a tensor that may be wrong or absent, if anything else gives it.
    std::ranges::stable_sort(order, {}, [this](std::size_t i) {
      return !is_tensor(i) ? 0 : arguments_[i].role == Argument::Role::output ? 3 : arguments_[i].optional ? 2 : 1;
    });
    for (const std::size_t i : order) is_tensor(i) ? read_tensor(i, bodies[i]) : read_scalar(i, bodies[i]);
    for (std::size_t i = 0; i < arguments_.size(); ++i) read_presence(i);
    for (auto& [written, other, rule] : draft_.aliased) {
      rule.written = argument_named(written);
      rule.other = argument_named(other);
      made_.aliasings.push_back(std::move(rule));
    }
    for (const std::string& name : made_.agreed) {
      if (name != "..." && key_named(name) == nullptr) argument_named(name);
    }
    write_help();
    lay_out_for_warm_calls(made_);
  }

 private:
  [[nodiscard]] bool is_tensor(std::size_t index) const { return arguments_[index].kind == Argument::Kind::tensor; }

  Key* key_named(const std::string& name) {
    const auto found = std::ranges::find(made_.keys, name, &Key::name);
    return found == made_.keys.end() ? nullptr : &*found;
  }

  std::size_t argument_named(const std::string& name) {
    const auto found = made_.find_argument(name);
    if (!found) reject("'{}' is neither a key nor an argument", name);
    return *found;
  }

  // "N", "B=1", "dtype=f32|f16", "own?" or "clock?=seconds|frames"; then perhaps a remark in brackets.
  void read_keys() {
    std::string line = draft_.keys;
    if (const auto remark = split_off(line, " (")) remark_ = " (" + *remark;
    for (std::string name : split(line, ' ')) {
      const std::string choices = split_off(name, "=").value_or("");
      const bool has_no_default = split_off(name, "?").has_value();
      if (made_.find_key(name) != nullptr) reject("the key '{}' is there twice, whatever its letter case", name);
      made_.keys.push_back({.name = name,
                            .required = choices.empty() && !has_no_default,
                            .fallback = has_no_default ? "" : split(choices, '|')[0],
                            .choices = choices});
    }
  }

  // Returns what follows the ':' of a tensor, or the '=' of a scalar.
  std::string read_name(std::size_t index) {
    Argument& argument = arguments_[index];
    std::string name = draft_.arguments[index];
    std::string body = split_off(name, is_tensor(index) ? ":" : "=").value_or("");
    if (const auto other = split_off(name, " if ")) argument.given_with = argument_named(*other);
    const auto flag = split_off(name, "?");
    made_.slots[index].presence = flag.value_or("");
    if ((flag || argument.given_with) != argument.optional)
      reject("{} must have a '?' or an 'if' exactly if its field is optional", name);
    if (made_.find_argument(name)) reject("the argument '{}' is there twice", name);
    argument.name = name;
    return body;
  }

  void read_scalar(std::size_t index, const std::string& body) {
    const Argument& argument = arguments_[index];
    Slot& slot = made_.slots[index];
    if (argument.kind == Argument::Kind::word && slot.parse == nullptr)
      reject("{} is of a type that only `word` can declare", argument.name);
    Key* key = key_named(body.empty() ? argument.name : body);
    if (key == nullptr && body.empty()) return;  // shapes leave it at zero
    slot.value = expanded(parse_formula(key != nullptr ? key->name : body));
    if (key == nullptr) return;
    key->kind = Key::Kind::scalar;
    key->argument = index;
    key->in_call = {.op = Formula::Op::scalar, .value = static_cast<std::int64_t>(index)};
    if (argument.kind == Argument::Kind::flag) key->choices = key->fallback == "true" ? "true|false" : "false|true";
  }

  // "dtype[B, L/ranks]", "i64|i32[n, 3] on host" or "like x".
  void read_tensor(std::size_t index, std::string body) {
    Argument& argument = arguments_[index];
    Slot& slot = made_.slots[index];
    argument.may_be_on_host = split_off(body, " on host").has_value();
    const bool is_like = body.starts_with("like ");
    if (is_like) body = bodies_.at(argument_named(body.substr(5)));
    bodies_[index] = body;
    const auto axes = split_off(body, "[");
    if (!axes || !axes->ends_with(']')) reject("{} needs a type and axes, as in 'dtype[B, D]'", argument.name);
    read_types(index, body);
    slot.implies_type = slot.implies_type || (is_like && argument.dtype_of);
    std::vector<std::string> parts = split_at_commas(axes->substr(0, axes->size() - 1));
    argument.has_rank_axis = !parts.empty() && split_off(parts[0], "@ranks");
    if (parts.size() > 1 && parts[0] == "...") {
      parts.erase(parts.begin());
      read_leading(index, expanded(parse_formula(parts[0])));
    }
    slot.axis_names = parts;
    argument.has_rest = !parts.empty() && parts.back() == "...";
    if (argument.has_rest) parts.pop_back();
    if (argument.has_rest && !std::exchange(has_rest_, true)) made_.signature.rest_of = index;
    for (const std::string& part : parts) read_axis(index, expanded(parse_formula(part)), std::ssize(parts));
    for (const std::string& name : argument.has_rest ? made_.rest_keys : std::vector<std::string>()) {
      slot.axes.push_back(parse_formula(name));
      if (Key* key = key_named(name); key != nullptr && key->kind == Key::Kind::other) {
        key->kind = Key::Kind::size;
        key->in_call = {.op = Formula::Op::size,
                        .value = static_cast<std::int64_t>(index),
                        .axis = static_cast<int>(slot.axes.size() - 1)};
      }
    }
  }

  // The tensors whose leading axes are flattened into one size have the same ones.
  void read_leading(std::size_t index, const Formula& size) {
    const auto same = std::ranges::find(leading_, size, &std::pair<Formula, std::size_t>::first);
    Argument& argument = arguments_[index];
    argument.leading_of = same != leading_.end() ? same->second : index;
    if (same != leading_.end()) return;
    if (argument.role == Argument::Role::output)
      reject("{} has '...', but no input that is always there has it before the same size", argument.name);
    if (!argument.optional) leading_.emplace_back(size, index);
  }

  // One key, which the first tensor that has it sets; or a choice of the tensor's own, of which shapes take the first.
  void read_types(std::size_t index, const std::string& choices) {
    Argument& argument = arguments_[index];
    Slot& slot = made_.slots[index];
    const std::string first = split(choices, '|')[0];
    Key* key = key_named(first);
    if (key != nullptr) slot.type = first;
    if (key == nullptr || first != choices) {
      argument.dtypes = types_in(choices);
      return;
    }
    if (key->kind == Key::Kind::type) {
      argument.dtype_of = key->argument;
    } else {
      key->kind = Key::Kind::type;
      key->argument = index;
      key->dtypes = types_in(key->choices);
      key->may_be_none = std::ranges::count(split(key->choices, '|'), "none") > 0;
      slot.implies_type = true;
    }
    argument.dtypes = key->dtypes;
  }

  std::vector<DType> types_in(const std::string& choices) {
    std::vector<DType> types;
    for (const std::string& choice : split(choices, '|')) {
      if (choice == "none") continue;
      const Key* key = key_named(choice);
      for (const DType type : key != nullptr ? types_in(key->choices) : std::vector{parse_dtype(choice)}) {
        if (std::ranges::count(types, type) == 0) types.push_back(type);
      }
    }
    return types;
  }

  // An input's axis gives a value to the one key in it that has none yet.
  void read_axis(std::size_t index, const Formula& axis, std::int64_t axes) {
    Argument& argument = arguments_[index];
    const auto number = std::ssize(argument.sizes);
    const bool is_rank_axis = argument.has_rank_axis && number == 0;
    const bool from_end = argument.leading_of || (argument.has_rank_axis && !is_rank_axis);
    Formula size{.op = Formula::Op::size,
                 .value = static_cast<std::int64_t>(index),
                 .axis = static_cast<int>(from_end ? number - axes : number)};
    if (argument.leading_of && number == 0)
      size = {.op = Formula::Op::leading, .value = size.value, .axis = static_cast<int>(axes - 1)};
    if (is_rank_axis)
      size = {.op = Formula::Op::choose, .terms = {{.op = Formula::Op::grouped}, {.op = Formula::Op::ranks}, size}};
    for (const Formula* leaf : leaves_of(axis)) {
      Key* key = key_named(leaf->name);
      if (key == nullptr || (key->kind == Key::Kind::scalar && arguments_[key->argument].kind == Argument::Kind::flag))
        continue;
      ++uses_[key->name];
      const bool is_new = key->kind == Key::Kind::other;
      key->kind = Key::Kind::size;
      if (!is_new) continue;
      if (draft_.definitions.contains(key->name)) {
        key->in_call = in_call(expanded(parse_formula(draft_.definitions.at(key->name))));
        continue;
      }
      const auto solved = solved_for(key->name, axis, size);
      if (!solved || argument.role == Argument::Role::output)
        reject("no input before {} gives {}", argument.name, key->name);
      key->in_call = in_call(*solved);
      if (!argument.optional) measured_.emplace_back(axis, size);
    }
    made_.slots[index].axes.push_back(axis);
    const auto same = std::ranges::find(measured_, axis, &std::pair<Formula, Formula>::first);
    argument.sizes.push_back(same != measured_.end() ? same->second : in_call(axis));
  }

  // With what `let` has named written out, keys aside.
  Formula expanded(const Formula& formula) {
    return substituted(formula, [this](const Formula& leaf) -> Formula {
      if (leaf.name == "ranks") return {.op = Formula::Op::ranks};
      const auto found = draft_.definitions.find(leaf.name);
      const bool stays = found == draft_.definitions.end() || key_named(leaf.name) != nullptr;
      return stays ? leaf : expanded(parse_formula(found->second));
    });
  }

  // In terms of a call's arguments.
  Formula in_call(const Formula& formula) {
    return substituted(formula, [this](const Formula& leaf) -> Formula {
      if (const Key* key = key_named(leaf.name)) {
        if (key->kind == Key::Kind::other) reject("no earlier input gives {}", key->name);
        return key->in_call;
      }
      return {.op = leaf.op == Formula::Op::sum ? leaf.op : Formula::Op::scalar,
              .value = static_cast<std::int64_t>(argument_named(leaf.name))};
    });
  }

  // A shape leaves out an optional input by its type's key, by a count that is its own, or by a flag: the one after its
  // "?", else that of its name.
  void read_presence(std::size_t index) {
    const Argument& argument = arguments_[index];
    Slot& slot = made_.slots[index];
    if (!is_tensor(index) || !argument.optional || argument.given_with || argument.role == Argument::Role::output)
      return;
    if (const Key* type = key_named(slot.type); type != nullptr && type->may_be_none && type->argument == index) {
      slot.presence = type->name;
    } else if (Key* flag = key_named(slot.presence.empty() ? argument.name : slot.presence)) {
      slot.presence = flag->name;
      flag->choices = flag->fallback == "false" ? "false|true" : "true|false";
    } else if (!slot.axes.empty() && uses_[slot.axes[0].name] == 1) {
      slot.presence = slot.axes[0].name;
    } else {
      reject("no key says whether {0} is given; add '{0}=true' to the keys", argument.name);
    }
  }

  void write_help() {
    const auto shown = [](const Key& key) {
      return key.required ? key.name + "=" : text("[{}={}]", key.name, key.choices);
    };
    made_.help = join(texts_of(made_.keys, shown), " ") + remark_;
  }

  DraftDeclaration& draft_;
  Declaration& made_;
  std::vector<Argument>& arguments_;
  std::map<std::size_t, std::string> bodies_;
  std::map<std::string, int> uses_;                    // of each key, in axes
  std::vector<std::pair<Formula, Formula>> measured_;  // axes that gave a key its value, each with its size in a call
  std::vector<std::pair<Formula, std::size_t>> leading_;  // each flattened size, with the first tensor that has it
  bool has_rest_ = false;
  std::string remark_;
};

}  // namespace

Declaration read_notation(DraftDeclaration draft) {
  try {
    NotationReader(draft).read();
  } catch (const Error& error) {
    reject("the declaration of {}: {}", draft.made.name(), error.what());
  }
  return std::move(draft.made);
}

}  // namespace shapejit::detail
