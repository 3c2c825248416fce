#include <set>

#include "op/defined/definition.hpp"
#include "op/formula.hpp"

namespace shapejit::detail {
namespace {

// "f16|f32" for "__half|float".
std::string plain_types(const std::string& choices) {
  std::vector<std::string> names = split(choices, '|');
  for (std::string& name : names) name = to_string(dtype_in(parse_type(name)).value());
  return join(names, "|");
}

class Drafter {
 public:
  Drafter(const OperatorSpec& spec, const WrittenSignature& written)
      : spec_(spec), written_(written), draft_{.made = {.planner = {.name = spec.name}}, .keys = {}} {}

  DraftDeclaration draft() {
    for (const WrittenParameter& parameter : written_.parameters) claim(parameter.name, "an argument");
    for (const Constant& constant : spec_.kernel.constants) {
      claim(constant.name, "a constant");
      if (const auto value = whole_value(constant.value)) draft_.definitions[constant.name] = std::to_string(*value);
    }
    for (const Tunable& tunable : spec_.tune) claim(tunable.name, "tuned");
    for (const WrittenParameter& parameter : written_.parameters) add_type(parameter);
    for (const WrittenParameter& parameter : written_.parameters) add_sizes(parameter);
    for (const WrittenParameter& parameter : written_.parameters) add_own_key(parameter);
    add_arguments();
    draft_.keys = join(keys_, " ");
    return std::move(draft_);
  }

 private:
  void claim(const std::string& name, const std::string& meaning) {
    if (name == "ranks" || name == "max_blocks") reject("the name {} is shapejit's own; choose another", name);
    if (const auto [at, is_new] = meanings_.emplace(name, meaning); !is_new)
      reject("{} is {} and {}; rename one", name, at->second, at->second == meaning ? "is there twice" : meaning);
  }

  [[nodiscard]] std::string meaning_of(const std::string& name) const {
    return meanings_.contains(name) ? meanings_.at(name) : "";
  }

  void add_key(const std::string& name, const std::string& choices) {
    const std::set<std::string> of_lists{"op", "ranks", "arch", "format", "define", "operator", "heap_bytes", "tables"};
    if (of_lists.contains(lowercase(name)))
      reject("shape lists have a key {} of their own; rename it", lowercase(name));
    keys_.push_back(choices.empty() ? name : name + "=" + choices);
  }

  void add_type(const WrittenParameter& tensor) {
    if (!tensor.is_tensor() || !is_capitalised(tensor.type) || meaning_of(tensor.type) == "a type") return;
    if (type_constant(tensor.type)) return;
    claim(tensor.type, "a type");
    const auto has_it = [&](const WrittenParameter& each) { return each.type == tensor.type; };
    const auto gives_it = [&](const WrittenParameter& each) {
      return has_it(each) && each.role != Argument::Role::output &&
             (!each.optional || std::ranges::count_if(written_.parameters, has_it) == 1);
    };
    if (std::ranges::none_of(written_.parameters, gives_it))
      reject("no input that is always there has the type {}; give it to one, or make it a constant", tensor.type);
    const auto every = texts_of(kElementTypes, &ElementType::name);
    add_key(tensor.type,
            written_.choices.contains(tensor.type) ? plain_types(written_.choices.at(tensor.type)) : join(every, "|"));
  }

  [[nodiscard]] std::optional<DType> type_constant(const std::string& name) const {
    const auto found = std::ranges::find(spec_.kernel.constants, name, &Constant::name);
    return found != spec_.kernel.constants.end() ? dtype_in(found->value) : std::nullopt;
  }

  void add_sizes(const WrittenParameter& tensor) {
    for (const std::string& axis : tensor.axes) {
      const Formula formula = axis == "..." ? Formula() : parse_formula(axis);
      for (const Formula* leaf : leaves_of(formula)) {
        if (leaf->op == Formula::Op::sum) reject("the axes of {} cannot use sum", tensor.name);
        const std::string& name = leaf->name;
        if (name.empty() || name == "ranks" || meaning_of(name) == "a size" || draft_.definitions.contains(name))
          continue;
        const auto scalar = std::ranges::find(written_.parameters, name, &WrittenParameter::name);
        if (scalar != written_.parameters.end() && scalar->kind == Argument::Kind::integer) continue;
        claim(name, "a size");
        add_key(name, "");
      }
    }
  }

  void add_own_key(const WrittenParameter& parameter) {
    if (parameter.optional) add_key("has_" + parameter.name, "true");
    if (parameter.is_tensor() || parameter.is_peers) return;
    const bool is_flag = parameter.kind == Argument::Kind::flag;
    add_key(parameter.name, !parameter.fallback.empty() ? parameter.fallback : is_flag ? "false" : "1");
  }

  // A declaration starts with a tensor that is always there, on whose device the call runs.
  void add_arguments() {
    const std::vector<WrittenParameter>& all = written_.parameters;
    const auto first = std::ranges::find_if(all, [](const WrittenParameter& each) {
      return each.is_tensor() && !each.optional && each.role != Argument::Role::output;
    });
    if (first == all.end())
      reject("it needs an input tensor that is not optional, for the device; it may be one that it fills, as 'y!'");
    add_argument(*first);
    Signature& signature = draft_.made.signature;
    for (const WrittenParameter& parameter : all) {
      if (parameter.is_peers && std::exchange(signature.collective, true)) reject("it can take only one Peers");
      if (parameter.is_peers) signature.group_name = parameter.name;
      signature.order.push_back(parameter.is_peers      ? Signature::kGroup
                                : &parameter == &*first ? 0
                                                        : signature.arguments.size());
      if (!parameter.is_peers && &parameter != &*first) add_argument(parameter);
    }
    draft_.made.group_offset = draft_.made.struct_bytes;
    draft_.made.struct_bytes += sizeof(void*);
  }

  void add_argument(const WrittenParameter& parameter) {
    Declaration& made = draft_.made;
    const bool is_flag = parameter.kind == Argument::Kind::flag;
    const std::size_t room = parameter.is_tensor() ? sizeof(std::optional<Tensor>) : sizeof(Word);
    made.signature.arguments.push_back({.name = {},
                                        .kind = parameter.kind,
                                        .role = parameter.role,
                                        .optional = parameter.optional,
                                        .fallback = parameter.fallback});
    made.slots.push_back({.offset = made.struct_bytes, .bytes = is_flag ? sizeof(bool) : room});
    made.struct_bytes += room;
    const auto fixed = type_constant(parameter.type);
    draft_.arguments.push_back(!parameter.is_tensor()
                                   ? parameter.name
                                   : text("{}{}: {}[{}]", parameter.name,
                                          parameter.optional ? "?has_" + parameter.name : "",
                                          fixed                            ? to_string(*fixed)
                                          : is_capitalised(parameter.type) ? parameter.type
                                                                           : plain_types(parameter.type),
                                          join(parameter.axes, ", ")));
  }

  const OperatorSpec& spec_;
  const WrittenSignature& written_;
  DraftDeclaration draft_;
  std::map<std::string, std::string> meanings_;
  std::vector<std::string> keys_;
};

}  // namespace

DraftDeclaration draft_of(const OperatorSpec& spec, const WrittenSignature& written) {
  return Drafter(spec, written).draft();
}

}  // namespace shapejit::detail
