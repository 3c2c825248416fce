#include "deploy/required_kernels.hpp"

#include "core/error.hpp"
#include "engine/tuning_db.hpp"
#include "plan/built_in.hpp"

namespace shapejit::detail {
namespace {

namespace fs = std::filesystem;

std::vector<Arch> targets_of(const std::string& own, std::span<const std::string> archs, const std::string& where) {
  if (!own.empty()) return {parse_arch(own)};
  if (archs.empty()) reject("{}: there is no architecture to build this for; name one, as in --arch sm_90", where);
  return mapped<Arch>(archs, parse_arch);
}

}  // namespace

RequiredKernels::RequiredKernels(const ShapeList& list, std::span<const std::string> archs,
                                 std::span<const TuningRecord> records)
    : records_(records) {
  for (const ListedShape& listed : list.shapes()) {
    for (const Arch target : targets_of(listed.arch, archs, listed.where))
      at_line(listed.where, [&] { add_shape(listed, target); });
  }
  // Only a group that launches kernels of the user's needs this one.
  const bool has_own = !list.contents().kernels.empty() || !list.contents().operators.empty();
  for (const ListedShape& listed : has_own ? list.shapes() : std::span<const ListedShape>()) {
    if ((listed.op != kGroupOp && !listed.defined) || listed.ranks == 1) continue;
    for (const Arch target : targets_of(listed.arch, archs, listed.where))
      add_planned(refusal_spec(listed.ranks), target, listed.where);
  }
  for (const ListedKernel& kernel : list.contents().kernels) {
    unpack(*kernel.of);
    for (const Arch target : targets_of(kernel.arch, archs, kernel.where)) {
      // There is no `a` target before sm_90.
      if (!kernel.of->spec.arch_specific || target.sm >= 90 || !kernel.arch.empty())
        at_line(kernel.where, [&] { add(kernel, target); });
    }
  }
}

const std::set<std::string>& RequiredKernels::winners_of(const Planner& planner, const std::string& problem) {
  const auto [at, first] = winners_.try_emplace(&planner);
  for (const TuningRecord& record : first ? records_ : records_.first(0)) {
    if (record.op != planner.full_name()) continue;
    if (const auto tuned = problem_of(planner, record)) at->second[*tuned].insert(record.winner);
  }
  return at->second[problem];
}

void RequiredKernels::add_shape(const ListedShape& listed, Arch target) {
  if ((listed.ranks > 1 || listed.op == kGroupOp) &&
      seen_.insert(text("group {} {}", target.name(), listed.ranks)).second) {
    add_planned(barrier_spec(listed.ranks), target, listed.where);
    if (listed.ranks > 1) add_planned(relay_spec(), target, listed.where);
  }
  if (listed.op == kGroupOp) return;
  const Planner& planner = listed.find().planner();
  if (listed.defined && listed.defined->spec()->kernel.arch_specific && target.sm < 90 && listed.arch.empty()) return;
  const std::string problem = planner.problem_from_shape(listed.shape, listed.ranks);
  const auto is_new = [&](const char* kind, const std::string& bytes) {
    return seen_.insert(text("{} {} {} {}", kind, target.name(), planner.full_name(), bytes)).second;
  };
  if (!is_new(listed.generic ? "generic" : "problem", problem)) return;
  const bool new_variants = is_new("generic_variants", join(planner.generic_variants(problem), ""));
  const std::set<std::string>& winners = winners_of(planner, problem);

  // Later cards of the same major version run these cubins too, but may have less shared memory and so other plans.
  std::set<int> planned;
  for (const Arch card : cards_for(target)) {
    if (!planned.insert(card.shared_bytes()).second) continue;
    const std::vector<Plan> plans = listed.generic ? std::vector<Plan>() : planner.plans(problem, card);
    for (const Plan& plan : plans) {
      if (&plan != plans.data() && !winners.contains(plan.name)) continue;
      for (KernelSpec& spec : plan.kernels()) add_planned(std::move(spec), target, listed.where, planner.id);
    }
    if (!new_variants) continue;
    for (KernelSpec& spec : planner.generic_kernels(problem, card))
      add_planned(std::move(spec), target, listed.where, planner.id, listed.defined.has_value());
  }
}

void RequiredKernels::add_planned(KernelSpec spec, Arch target, const std::string& where, const std::string& family,
                                  bool may_fail) {
  ListedKernel kernel{.of = {},
                      .entry = std::exchange(spec.entry, {}),
                      .name = std::exchange(spec.name, {}),
                      .constants = std::exchange(spec.constants, {}),
                      .where = where};
  auto& shared = planned_[kernel.name + " " + family];
  if (!shared) shared = std::make_shared<const Template>(Template{.spec = std::move(spec)});
  kernel.of = shared;
  add(std::move(kernel), target, may_fail);
}

void RequiredKernels::add(ListedKernel kernel, Arch target, bool may_fail) {
  Item item{.kernel = std::move(kernel), .target = target, .name = {}, .may_fail = may_fail};
  const Program program = program_of(item);
  item.name = {.arch = program.arch.name(), .label = program.label, .key = program.key};
  if (seen_.insert(item.name.path()).second) items_.push_back(std::move(item));
}

// The list's own copies of the headers are compiled, whatever this machine has at their paths.
void RequiredKernels::unpack(const Template& defined) {
  if (defined.spec.include_paths.empty() || !seen_.insert("template " + defined.id).second) return;
  try {
    if (!headers_) headers_.emplace();
    const fs::path root = headers_->path() / defined.id;
    for (const std::string& path : defined.spec.include_paths) fs::create_directories(under(root, path));
    write_tree(defined.files, root);
  } catch (const std::system_error& error) {
    fail(ErrorKind::unavailable, "a template's headers cannot be unpacked: {}; set TMPDIR to a writable folder",
         error.what());
  }
}

Program RequiredKernels::program_of(const Item& item) const {
  KernelSpec spec = item.kernel.of->spec;
  spec.entry = item.kernel.entry;
  spec.name = item.kernel.name;
  spec.constants = item.kernel.constants;
  if (item.kernel.of->id.empty()) return make_program(spec, item.target);  // an operator's headers are in place
  for (std::string& path : spec.include_paths) path = under(headers_->path() / item.kernel.of->id, path);
  return make_program(spec, item.target);
}

}  // namespace shapejit::detail
