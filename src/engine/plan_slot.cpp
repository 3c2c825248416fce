#include "engine/plan_slot.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "lists/list_contents.hpp"

namespace shapejit::detail {
namespace {

void stock_generic_plans(Loader& loader, const ProblemRef& problem) {
  const Planner& planner = *problem.planner;
  const Arch arch = loader.context()->properties().arch;
  const std::string batch =
      text("{} {} {}", planner.full_name(), arch.name(), join(planner.generic_variants(problem.bytes), ""));
  loader.resources().store.stock_later(batch, [&planner, arch, bytes = std::string(problem.bytes)] {
    std::vector<Program> programs;
    for (const KernelSpec& spec : planner.generic_kernels(bytes, arch)) programs.push_back(make_program(spec, arch));
    return programs;
  });
}

std::string miss_of(const Loader& loader, const ProblemRef& problem, const std::vector<Program>& missing) {
  const ListedShape listed = problem.planner->shape_of(problem.call);
  std::string what = listed.op;
  for (const auto& [key, value] : listed.shape) what += text(" {}={}", key, value);
  return loader.describe_miss(what, listed.defined ? "" : format_shape_line(listed), missing);
}

}  // namespace

PlanSlot::PlanSlot(Loader& loader, const ProblemRef& problem, Stream stream)
    : planner_(problem.planner), problem_(problem.bytes) {
  Resources& resources = loader.resources();
  const Jit jit = *resources.options.jit;
  const std::vector<Plan> candidates = planner_->plans(problem.bytes, loader.context()->properties().arch);
  // A user's kernel that does not compile would spoil the list.
  const bool traces_first = planner_->id.empty() || jit == Jit::off;
  if (traces_first) resources.trace.add(problem);
  PendingPlan wanted = choose(loader, problem, candidates);

  std::optional<PendingPlan> fallback;
  if (!wanted.stored() && (jit == Jit::off || (jit == Jit::background && !loader.context()->capturing(stream)))) {
    if (const auto generic = std::ranges::find_if(candidates, &Plan::generic); generic != candidates.end())
      fallback = look_up(loader, *generic);
    std::vector<Program> missing;
    for (const PendingPlan::Part& part : wanted.parts) {
      if (jit == Jit::off && !part.kernel) missing.push_back(part.program);
    }
    if (fallback && !fallback->stored()) {
      for (PendingPlan::Part& part : fallback->parts) missing.push_back(std::move(part.program));
      fallback.reset();
    }
    if (jit == Jit::off && !fallback) throw Error(ErrorKind::unavailable, miss_of(loader, problem, missing));
    if (jit == Jit::off) loader.warn_once(miss_of(loader, problem, missing) + ". The slower generic plan serves it");
  }
  first_ = finish(loader, fallback ? *fallback : wanted);
  if (!traces_first) resources.trace.add(problem);
  if (jit != Jit::background) return;
  if (fallback) {
    for (PendingPlan::Part& part : wanted.parts) part.build = resources.store.get_later(part.program);
    successor_ = std::make_unique<Successor>(loader, std::move(wanted));
    settled_ = nullptr;
  }
  stock_generic_plans(loader, problem);
}

// An eager call loads one kernel at most, and does not wait for another thread that does.
const ReadyPlan& PlanSlot::plan_while_compiling(Stream stream) {
  auto& [loader, pending, ready, mutex] = *successor_;
  const bool capturing = loader.context()->capturing(stream);
  const std::unique_lock lock = capturing ? std::unique_lock(mutex) : std::unique_lock(mutex, std::try_to_lock);
  if (!lock) return first_;
  if (const ReadyPlan* settled = settled_) return *settled;

  const auto has_failed = [](const PendingPlan::Part& part) { return part.build->done() && !part.build->result; };
  if (std::ranges::any_of(pending.parts, has_failed)) return first_;
  bool loaded = false;
  for (PendingPlan::Part& part : pending.parts) {
    auto& function = pending.ready.functions[part.step];
    if (capturing || function) continue;
    if (loaded || !part.build->done() || has_failed(part)) return first_;
    part.kernel = part.build->result;
    function = loader.load(part.kernel);
    loaded = true;
  }
  try {
    ready = finish(loader, pending);
  } catch (const Error& error) {
    loader.warn_once(text("{}. The slower generic plan serves it", error.what()));
    return first_;
  }
  pending.parts = {};
  settled_.store(&ready, std::memory_order_release);
  return ready;
}

PlanRecord PlanSlot::record() const {
  const ReadyPlan* settled = settled_;
  return {.op = std::string(planner_->name), .plan = (settled != nullptr ? *settled : first_).plan.name};
}

}  // namespace shapejit::detail
