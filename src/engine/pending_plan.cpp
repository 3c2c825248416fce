#include "engine/pending_plan.hpp"

namespace shapejit::detail {
namespace {

// The candidate that the options name, else the tuned ones and then the default.
std::vector<const Plan*> preferences(const Loader& loader, const ProblemRef& problem,
                                     const std::vector<Plan>& candidates) {
  std::vector<const Plan*> plans;
  const auto add = [&](const std::string& name) {
    const auto named = std::ranges::find(candidates, name, &Plan::name);
    if (named != candidates.end() && std::ranges::count(plans, &*named) == 0) plans.push_back(&*named);
  };
  Resources& resources = loader.resources();
  add(resources.options.plan);
  if (!plans.empty()) return plans;
  for (const std::string& name :
       resources.tunings.of(*problem.planner, problem.bytes, loader.context()->properties().info.name))
    add(name);
  add(candidates.at(0).name);
  return plans;
}

}  // namespace

PendingPlan look_up(Loader& loader, const Plan& plan) {
  PendingPlan pending{.ready = {.plan = plan, .functions = {plan.steps.size(), nullptr}}};
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    auto* kernel = std::get_if<KernelStep>(&pending.ready.plan.steps[i]);
    if (kernel == nullptr) continue;
    Program program = loader.program_of(std::exchange(kernel->spec, {}));
    Stored found = loader.resources().store.find(program);
    pending.parts.push_back({.step = i, .program = std::move(program), .kernel = std::move(found)});
  }
  return pending;
}

ReadyPlan finish(Loader& loader, PendingPlan& pending) {
  std::vector<std::future<void>> compiles;
  for (PendingPlan::Part& part : pending.parts) {
    if (part.kernel) continue;
    compiles.push_back(std::async(compiles.empty() ? std::launch::deferred : std::launch::async | std::launch::deferred,
                                  [&] { part.kernel = loader.resources().store.get(part.program); }));
  }
  for (auto& compile : compiles) compile.get();
  for (const PendingPlan::Part& part : pending.parts) pending.ready.functions[part.step] = loader.load(part.kernel);
  for (const Step& step : pending.ready.plan.steps) {
    if (const auto* each = std::get_if<TransformStep>(&step))
      loader.context()->plan_transforms({.size = each->size, .rows = each->most_rows, .inverse = each->inverse});
  }
  return std::move(pending.ready);
}

// A bundle was made so that nothing compiles, so a lesser choice that it holds beats a better one that is missing.
PendingPlan choose(Loader& loader, const ProblemRef& problem, const std::vector<Plan>& candidates) {
  const std::vector<const Plan*> plans = preferences(loader, problem, candidates);
  PendingPlan best = look_up(loader, *plans.front());
  const Resources& resources = loader.resources();
  const bool off = resources.options.jit == Jit::off;
  if (best.stored() || (!off && resources.store.bundles().empty())) return best;
  for (const Plan* plan : std::span(plans).subspan(1)) {
    PendingPlan other = look_up(loader, *plan);
    if (off ? other.stored() : other.bundled()) return other;
  }
  return best;
}

}  // namespace shapejit::detail
