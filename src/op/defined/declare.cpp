#include "core/grow_only_list.hpp"
#include "op/defined/definition.hpp"
#include "op/formula.hpp"
#include "op/keys.hpp"
#include "op/notation_text.hpp"

namespace shapejit::detail {
namespace {

constexpr std::size_t kMostChoices = 256;

void check_operator_name(const std::string& name) {
  if (!std::ranges::all_of(split(name, '.'), is_plain_name) || name.empty())
    reject("its name must be words with dots between them, such as my.scale");
  if (lowercase(name) == "group" || std::ranges::count(operators(), lowercase(name), &Operator::name) > 0)
    reject("that name is shapejit's own; put a word and a dot before it, as in my.{}", name);
}

void check_tunables(std::span<const Tunable> tunables) {
  std::size_t choices = 1;
  for (const Tunable& tunable : tunables) {
    if (!is_plain_name(tunable.name)) reject("the tuned constant '{}' is not a C++ identifier", tunable.name);
    if (tunable.values.empty()) reject("{} has no values to tune over; give it at least one", tunable.name);
    for (const Constant::Value& value : tunable.values) {
      if (std::ranges::count(tunable.values, value) > 1) reject("{} has one of its values twice", tunable.name);
    }
    choices *= tunable.values.size();
    if (choices > kMostChoices) reject("its tuned values make more than {} choices; list fewer", kMostChoices);
  }
}

Definition::Type type_of(const std::string& name, const WrittenSignature& written) {
  Definition::Type type{.name = name};
  if (!written.choices.contains(name)) return type;
  for (const std::string& choice : split(written.choices.at(name), '|'))
    type.spellings.emplace(dtype_in(parse_type(choice)).value(), parse_type(choice));
  return type;
}

// Numbers the words of the LaunchArgs, and lists what the kernel gets. Returns how many words there are.
std::size_t lay_out_words(Definition& made, const Declaration& declaration, const WrittenSignature& written) {
  using Kind = Definition::Passed::Kind;
  std::size_t next = Definition::word_of(declaration.slots.size());
  std::vector<Definition::Passed> sizes, strides;
  for (const Key& key : declaration.keys) {
    if (key.kind == Key::Kind::type) made.types.push_back(type_of(key.name, written));
    if (key.kind != Key::Kind::size || declaration.find_argument(key.name)) continue;
    if (!is_capitalised(key.name)) sizes.push_back({.kind = Kind::integer, .name = key.name, .word = next});
    made.numbers.push_back({.name = key.name, .in_call = key.in_call, .word = next++});
  }
  made.layouts.resize(declaration.slots.size());
  for (std::size_t position = 0; position < written.parameters.size(); ++position) {
    const WrittenParameter& parameter = written.parameters[position];
    const std::size_t index = declaration.signature.order[position], word = Definition::word_of(index);
    if (parameter.is_peers) {
      made.passed.push_back({.kind = Kind::peers, .name = parameter.name, .word = Definition::kPeersWord});
    } else if (parameter.is_tensor()) {
      const bool is_read = parameter.role == Argument::Role::input;
      made.passed.push_back({.kind = is_read ? Kind::read : Kind::written, .name = parameter.name, .word = word});
      made.layouts[index] = {.aligned = parameter.aligned,
                             .strides = parameter.strided ? std::optional(next) : std::nullopt};
      for (std::size_t axis = 0; parameter.strided && axis < declaration.arguments()[index].sizes.size(); ++axis)
        strides.push_back(
            {.kind = Kind::integer, .name = text("stride {} of {}", axis, parameter.name), .word = next++});
    } else if (parameter.kind == Argument::Kind::real) {
      made.passed.push_back({.kind = Kind::real, .name = parameter.name, .word = word});
    } else {
      made.numbers.push_back({.name = parameter.name,
                              .in_call = {.op = Formula::Op::scalar, .value = static_cast<Word>(index)},
                              .word = word,
                              .is_flag = parameter.kind == Argument::Kind::flag});
      if (!is_capitalised(parameter.name))
        made.passed.push_back({.kind = Kind::integer, .name = parameter.name, .word = word});
    }
  }
  made.least_passed = made.passed.size() + (strides.empty() ? 0 : sizes.size() + strides.size());
  made.passed.insert(made.passed.end(), sizes.begin(), sizes.end());
  made.passed.insert(made.passed.end(), strides.begin(), strides.end());
  return next;
}

// Ranks may run different candidates, so what they must agree on cannot be tuned.
void read_geometry(Definition& made, bool collective) {
  const OperatorSpec& spec = made.spec;
  std::vector<std::string> fixed{"ranks"};
  std::ranges::transform(made.numbers, std::back_inserter(fixed), &Definition::Named::name);
  for (const Constant& constant : spec.kernel.constants) {
    if (whole_value(constant.value)) fixed.push_back(constant.name);
  }
  std::vector<std::string> of_grid = fixed, every = fixed;
  for (const Tunable& tunable : spec.tune) {
    const auto is_whole = [](const Constant::Value& value) { return whole_value(value).has_value(); };
    if (std::ranges::all_of(tunable.values, is_whole)) every.push_back(tunable.name);
  }
  of_grid.emplace_back("max_blocks");
  const auto read = [](const char* what, const std::string& source, std::size_t most,
                       const std::vector<std::string>& names) {
    std::vector<Formula> formulas;
    for (const std::string& part : split_at_commas(source)) formulas.push_back(parse_formula(part));
    if (formulas.empty() || formulas.size() > most)
      reject("{} is '{}', but must be {}", what, source, most == 1 ? "one expression" : "one to three expressions");
    for (const Formula& formula : formulas) {
      for (const Formula* leaf : leaves_of(formula)) {
        if (leaf->op == Formula::Op::number ||
            (leaf->op == Formula::Op::name && std::ranges::count(names, leaf->name) > 0))
          continue;
        reject("{} is '{}', but cannot use {}; it can use {}", what, source, leaf->name, join(names, ", "));
      }
    }
    return formulas;
  };
  made.grid = read("grid", spec.grid, 3, collective ? of_grid : every);
  made.block = read("block", spec.block, 3, every);
  made.cluster = read("cluster", spec.cluster, 3, every);
  made.shared_bytes = read("shared_bytes", spec.shared_bytes, 1, every)[0];
  made.peer_bytes = read("peer_bytes", spec.peer_bytes, 1, fixed)[0];
  if (!collective && made.peer_bytes != Formula()) reject("it has peer_bytes, but its signature has no Peers");
}

Verdict against_reference(const Declaration& declaration, const Keys& keys, const Arrays& inputs,
                          const Arrays& results) {
  std::map<std::string, double> scalars;
  for (const Argument& argument : declaration.arguments()) {
    if (argument.kind == Argument::Kind::tensor) continue;
    scalars[argument.name] =
        argument.kind == Argument::Kind::flag ? (keys.flag(argument.name) ? 1 : 0) : keys.real(argument.name);
  }
  Arrays expected;
  for (const auto& [name, spec] : keys.outputs())
    expected.emplace(name, inputs.contains(name) ? inputs.at(name) : Array(spec.dtype, spec.sizes));
  declaration.definition->spec.reference(inputs, scalars, expected);
  return compare_results(results, expected);
}

// Any mistake is found before anything is kept.
const Declaration& declare_anew(const OperatorSpec& spec, const std::string& id) {
  const auto definition = std::make_shared<Definition>(Definition{.spec = spec});
  WrittenSignature written;
  const auto in_its_name = [&](const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& error) {
      reject("the declaration of {}: {}", spec.name, error.what());
    }
  };
  std::optional<DraftDeclaration> draft;
  in_its_name([&] {
    check_operator_name(spec.name);
    check_tunables(spec.tune);
    written = parse_signature(spec.signature);
    const auto has_effect = [](const WrittenParameter& each) {
      return each.role != Argument::Role::input || each.is_peers;
    };
    if (std::ranges::none_of(written.parameters, has_effect))
      reject("it writes nothing; put outputs after '->', or mark a tensor that it updates, as 'x!'");
    draft = draft_of(spec, written);
  });
  draft->made.definition = definition;
  draft->made.planner.id = id;
  Declaration read = read_notation(std::move(*draft));
  in_its_name([&] {
    read.args_bytes = lay_out_words(*definition, read, written) * sizeof(Word);
    read_geometry(*definition, read.signature.collective);
  });

  Declaration& kept = keep(std::move(read));
  kept.check = [&kept](const void* call, const RankInfo& ranks) { check_defined(kept, call, ranks); };
  kept.prepare = [&kept](const void* call, const RankInfo& ranks, void* args, Temporaries& /*none*/,
                         std::string& problem) {
    problem = prepare_defined(kept, call, ranks, static_cast<Word*>(args));
  };
  kept.planner.plans = [&kept](std::string_view problem, Arch /*any*/) {
    return defined_plans(*kept.definition, problem);
  };
  kept.planner.generic_variants = [&kept](std::string_view problem) {
    return defined_variants(*kept.definition, problem);
  };
  if (spec.reference) kept.reference = [&kept](const auto&... given) { return against_reference(kept, given...); };
  return kept;
}

}  // namespace

const Declaration& declare_defined(const OperatorSpec& spec, const std::string& id) {
  struct Shared {
    std::string id;
    const Declaration* declaration;
  };
  static auto* const shared = new GrowOnlyList<Shared>;
  if (spec.reference) return declare_anew(spec, id);
  const Shared* found = shared->find([&](const Shared& each) { return each.id == id; });
  return *(found != nullptr ? *found : shared->add(id, &declare_anew(spec, id))).declaration;
}

}  // namespace shapejit::detail
