#include "ops/masks/resized.hpp"

namespace shapejit::detail::masks::resized {
namespace {

KernelStep patch_step(const char* name, const Problem& problem, std::vector<Field> arguments) {
  return {.spec = built_in_spec(name,
                                {{"T", problem.dtype}, {"kStrided", problem.strided}, {"kWidth", int{problem.width}}}),
          .blocks = in_field(&LaunchArgs::patch_jobs, kPatchThreads / 32),
          .threads = kPatchThreads,
          .arguments = std::move(arguments)};
}

KernelStep object_step(const char* name, std::vector<Field> arguments) {
  constexpr int kWarp = 32;
  return {.spec = built_in_spec(name, {}),
          .blocks = in_field(field(&LaunchArgs::sorting) / &Sorting::count, kWarp),
          .threads = kWarp,
          .arguments = std::move(arguments)};
}

Plan plan_of(const Problem& problem, const std::string& name) {
  Plan plan{.name = name, .generic = name == "generic"};
  const auto add = [&](KernelStep step) { plan.steps.emplace_back(dependent_and_capped(std::move(step))); };
  const Field resizing = &LaunchArgs::resizing, sorting = &LaunchArgs::sorting;
  plan.scratch.push_back({field(&LaunchArgs::resizing) / &Resizing::busy, in_field(&LaunchArgs::busy_bytes)});
  add({.spec = built_in_spec("masks/survey", {{"T", problem.dtype}}),
       .blocks = in_field(&LaunchArgs::survey_jobs, kWarps),
       .threads = kThreads,
       .arguments = {resizing, &LaunchArgs::lowest}});
  add_sorting(plan, &LaunchArgs::sorting);
  if (problem.renders) {
    add(patch_step("masks/render", problem, {&LaunchArgs::rendered, resizing, sorting}));
    add(object_step("masks/boxes", {&LaunchArgs::boxes, &LaunchArgs::areas, resizing, sorting}));
  } else {
    add(patch_step("masks/contest", problem, {resizing, sorting}));
    add(object_step("masks/shares", {&LaunchArgs::keep, resizing, sorting, &LaunchArgs::threshold}));
  }
  return plan;
}

}  // namespace

std::vector<Plan> plans(const Problem& problem, Arch /*arch*/) {
  return {plan_of(problem, "patches"), plan_of(generic_variants(problem)[0], "generic")};
}

std::vector<Problem> generic_variants(const Problem& problem) {
  return {{.dtype = problem.dtype, .renders = problem.renders, .strided = true, .width = 1}};
}

}  // namespace shapejit::detail::masks::resized
