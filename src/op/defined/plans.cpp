#include <algorithm>
#include <cstring>
#include <utility>

#include "core/text.hpp"
#include "op/defined/definition.hpp"
#include "plan/planner.hpp"

namespace shapejit::detail {
namespace {

// What a problem compiles in.
struct Fixed {
  Fixed(const Definition& definition, std::string_view problem) : words(problem.size() / sizeof(Word)) {
    std::memcpy(words.data(), problem.data(), problem.size());
    std::size_t next = 1;
    for (const auto& [name, spellings] : definition.types) {
      const auto dtype = static_cast<DType>(words[next++]);
      kept.push_back({name, spellings.contains(dtype) ? spellings.at(dtype) : dtype});
    }
    for (const Definition::Named& number : definition.numbers) {
      if (!is_capitalised(number.name)) continue;
      const Word value = words[next++];
      if (number.is_flag) {
        kept.push_back({number.name, value != 0});
        continue;
      }
      const bool is_int = std::in_range<int>(value);
      sizes.push_back({number.name, is_int ? Constant::Value(static_cast<int>(value)) : static_cast<long long>(value)});
      size_words.push_back(number.word);
      fit_ints = fit_ints && is_int;
      words[next - 1] = 0;
    }
  }

  [[nodiscard]] bool is_empty() const { return words[0] != 0; }
  [[nodiscard]] bool has_generic_plan() const { return !is_empty() && !sizes.empty() && fit_ints; }

  std::vector<Word> words;              // of the problem, with zeros for its sizes
  std::vector<Constant> kept, sizes;    // the generic plan compiles in only the first
  std::vector<std::size_t> size_words;  // in the LaunchArgs
  bool fit_ints = true;
};

// The last constant changes fastest.
std::vector<std::vector<Constant>> choices_of(std::span<const Tunable> tunables) {
  std::vector<std::vector<Constant>> all(1);
  for (const Tunable& tunable : tunables) {
    for (const std::vector<Constant>& earlier : std::exchange(all, {})) {
      for (const Constant::Value& value : tunable.values) all.emplace_back(earlier).push_back({tunable.name, value});
    }
  }
  return all;
}

Plan plan_of(const Definition& definition, const Fixed& fixed, const std::vector<Constant>& chosen, bool generic) {
  std::vector<Constant> own = definition.spec.kernel.constants;
  own.insert(own.end(), chosen.begin(), chosen.end());
  KernelSpec spec = definition.spec.kernel;
  if (spec.name.empty()) spec.name = definition.spec.name;
  spec.constants = fixed.kept;
  if (!generic) spec.constants.insert(spec.constants.end(), fixed.sizes.begin(), fixed.sizes.end());
  spec.constants.insert(spec.constants.end(), own.begin(), own.end());
  if (generic) {
    spec = with_sizes_at_launch(std::move(spec), texts_of(fixed.sizes, &Constant::name), definition.passed.size());
  }

  const auto geometry = [&definition, own](const void* args) {
    return geometry_of(definition, static_cast<const Word*>(args), own);
  };
  const auto arguments = [&definition, sizes = generic ? fixed.size_words : std::vector<std::size_t>()](
                             const void* args, std::span<const Parameter> parameters) {
    std::span<const Parameter> users = parameters.subspan(sizes.size());
    while (!sizes.empty() && !users.empty() && is_unused(users.back())) users = users.first(users.size() - 1);
    std::vector<std::size_t> offsets = words_for(definition, static_cast<const Word*>(args), users);
    offsets.insert(offsets.begin(), sizes.begin(), sizes.end());
    offsets.resize(parameters.size());
    for (std::size_t& offset : offsets) offset *= sizeof(Word);
    return offsets;
  };
  const bool takes_peers =
      std::ranges::count(definition.passed, Definition::Passed::Kind::peers, &Definition::Passed::kind) > 0;
  return {.name = generic          ? "generic"
                  : chosen.empty() ? "default"
                                   : name_of_choice(chosen),
          .steps = {KernelStep{.spec = std::move(spec),
                               .blocks = {},
                               .threads = 0,
                               .arguments = {},
                               .custom = CustomLaunch{geometry, arguments, takes_peers}}},
          .generic = generic};
}

}  // namespace

std::vector<Plan> defined_plans(const Definition& definition, std::string_view problem) {
  const Fixed fixed(definition, problem);
  if (fixed.is_empty()) return {Plan{.name = "empty"}};
  const auto choices = choices_of(definition.spec.tune);
  std::vector<Plan> plans;
  plans.reserve(choices.size() + 1);
  for (const std::vector<Constant>& chosen : choices) plans.push_back(plan_of(definition, fixed, chosen, false));
  if (fixed.has_generic_plan()) plans.push_back(plan_of(definition, fixed, choices[0], true));
  return plans;
}

std::vector<std::string> defined_variants(const Definition& definition, std::string_view problem) {
  const Fixed fixed(definition, problem);
  if (!fixed.has_generic_plan()) return {};
  return {std::string(reinterpret_cast<const char*>(fixed.words.data()), problem.size())};
}

}  // namespace shapejit::detail
