// shapejit explain: the plans for a shape, without running them.
#include <algorithm>

#include "report.hpp"
#include "request.hpp"

namespace shapejit::cli {
namespace {

std::vector<std::string> archs_of(const Request& request, const Engine& engine) {
  if (!request.archs.empty()) return request.archs;
  if (const auto arch = local_arch(engine)) return {*arch};
  throw Error(ErrorKind::argument, "there is no GPU to take the architecture from; name one, as in --arch sm_90");
}

void check_has_kernel(const Request& request, const PlanInfo& plan) {
  if (!request.source && !request.build) return;
  if (std::ranges::any_of(plan.steps, [](const StepInfo& step) { return step.kernel.has_value(); })) return;
  refuse_option(request.source ? "--source" : "--build",
                "the plan " + plan.name + " only calls a library; leave it out, or choose another with --plan");
}

// Sources and builds are for the first plan only: the default, or the one that --plan names.
Json explain_plan(const Request& request, Engine& engine, const PlanInfo& plan, const std::string& arch, bool first) {
  const auto show = [&](const std::string& line) {
    if (!request.json) say(line);
  };
  show("  plan " + plan.name + (first && request.plan.empty() ? " (default)" : "") + ": " +
       counted(plan.workspace_bytes, "byte") + " of workspace, " + counted(plan.bytes_to_peers, "byte") +
       " from each rank to its peers");
  Json report{{"name", plan.name},
              {"workspace_bytes", plan.workspace_bytes},
              {"bytes_to_peers", plan.bytes_to_peers},
              {"steps", Json::array()}};
  for (const StepInfo& step : plan.steps) {
    show("    " + step.summary);
    Json& entry = report["steps"].emplace_back(Json{{"summary", step.summary}});
    if (!first || !step.kernel) continue;
    if (request.source) {
      entry["source"] = specialised_source(*step.kernel);
      show(entry["source"]);
    }
    if (request.build) {
      const KernelRecord record = engine.build(*step.kernel, arch);
      entry["kernel"] = to_json(record);
      show("      " + to_line(record));
    }
  }
  return report;
}

int explain_shape(const Request& request) {
  const Shape shape = pairs_of(request.keys);
  check_device(request, request.archs);
  if (!request.cache_dir.empty() && !request.build)
    refuse_option("--cache-dir", "explain uses the cache only to build; add --build, or leave it out");
  Engine engine(options_of(request));
  Json report{{"op", operator_of(request).name()}, {"shape", shape}, {"ranks", request.ranks}};
  for (const std::string& arch : archs_of(request, engine)) {
    const std::vector<PlanInfo> plans = plans_of(request, shape, arch);
    check_has_kernel(request, plans.at(0));
    if (!request.json) say(title_of(request, shape, "for " + arch_name(arch)));
    for (const PlanInfo& plan : plans)
      report["plans"][arch].push_back(explain_plan(request, engine, plan, arch, &plan == plans.data()));
  }
  if (request.json) print_json(report);
  return 0;
}

}  // namespace

int explain(const Request& request) { return for_each_shape(request, explain_shape); }

}  // namespace shapejit::cli
