#include "engine/plan_slot.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "engine/shape_line.hpp"

namespace shapejit::detail {
namespace {

void stock_generic_plans(Loader& loader, const ProblemRef& problem) {
  const Family& family = *problem.family;
  const Arch arch = loader.context()->properties().arch;
  const std::string batch = text("{} {} {}", family.name, arch.name(), join(family.siblings(problem.bytes), ""));
  loader.resources().store.stock_later(batch, [&family, arch, bytes = std::string(problem.bytes)] {
    std::vector<Program> programs;
    for (const KernelSpec& spec : generic_kernels(family, bytes, arch)) programs.push_back(make_program(spec, arch));
    return programs;
  });
}

std::string miss_of(const Loader& loader, const ProblemRef& problem, const std::vector<Program>& missing) {
  const ListedShape listed = listed_shape(problem);
  std::string what = listed.op;
  for (const auto& [key, value] : listed.shape) what += text(" {}={}", key, value);
  return loader.describe_miss(what, format_shape_line(listed), missing);
}

}  // namespace

struct PlanSlot::Successor {
  Loader& loader;
  Draft draft;
  ReadyPlan ready{};
  std::mutex mutex{};
};

PlanSlot::PlanSlot(Loader& loader, const ProblemRef& problem, Stream stream)
    : family_(problem.family), problem_(problem.bytes) {
  Resources& resources = loader.resources();
  const Jit jit = *resources.options.jit;
  const std::vector<Plan> candidates = family_->plans(problem.bytes, loader.context()->properties().arch);
  resources.trace.add(problem);
  Draft wanted = choose(loader, problem, candidates);

  std::optional<Draft> stand_in;
  if (!wanted.stored() && (jit == Jit::off || (jit == Jit::background && !loader.context()->capturing(stream)))) {
    if (const auto generic = std::ranges::find_if(candidates, &Plan::generic); generic != candidates.end())
      stand_in = look_up(loader, *generic);
    std::vector<Program> missing;
    for (const Draft::Part& part : wanted.parts) {
      if (jit == Jit::off && !part.kernel) missing.push_back(part.program);
    }
    if (stand_in && !stand_in->stored()) {
      for (Draft::Part& part : stand_in->parts) missing.push_back(std::move(part.program));
      stand_in.reset();
    }
    if (jit == Jit::off && !stand_in) throw Error(ErrorKind::unavailable, miss_of(loader, problem, missing));
    if (jit == Jit::off) loader.warn_once(miss_of(loader, problem, missing) + ". The slower generic plan serves it");
  }
  first_ = finish(loader, stand_in ? *stand_in : wanted);
  if (jit != Jit::background) return;
  if (stand_in) {
    for (Draft::Part& part : wanted.parts) part.build = resources.store.get_later(part.program);
    successor_ = std::make_unique<Successor>(loader, std::move(wanted));
    settled_ = nullptr;
  }
  stock_generic_plans(loader, problem);
}

PlanSlot::~PlanSlot() = default;

// An eager call loads one kernel at most, and does not wait for another thread that does.
const ReadyPlan& PlanSlot::plan_while_compiling(Stream stream) {
  auto& [loader, draft, ready, mutex] = *successor_;
  const bool capturing = loader.context()->capturing(stream);
  const std::unique_lock lock = capturing ? std::unique_lock(mutex) : std::unique_lock(mutex, std::try_to_lock);
  if (!lock) return first_;
  if (const ReadyPlan* settled = settled_) return *settled;

  if (!capturing) {
    bool loaded = false;
    for (Draft::Part& part : draft.parts) {
      auto& function = draft.ready.functions[part.step];
      if (function) continue;
      if (loaded || !part.build->done()) return first_;
      part.kernel = part.build->result();
      if (!part.kernel) return first_;
      function = loader.load(part.kernel);
      loaded = true;
    }
  }
  ready = finish(loader, draft);
  draft.parts = {};
  settled_.store(&ready, std::memory_order_release);
  return ready;
}

PlanRecord PlanSlot::record() const {
  const ReadyPlan* settled = settled_;
  return {.op = std::string(family_->name), .plan = (settled != nullptr ? *settled : first_).plan.name};
}

}  // namespace shapejit::detail
