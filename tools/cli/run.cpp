// shapejit run: one call, checked against the host reference.
#include <algorithm>
#include <future>

#include "checker.hpp"
#include "npy.hpp"
#include "report.hpp"
#include "request.hpp"

namespace shapejit::cli {
namespace {

void report_as_text(const std::string& title, const std::string& plan, const Engine& engine,
                    const std::vector<Verdict>& verdicts) {
  say(title);
  say("  plan    " + plan);
  for (const KernelRecord& record : engine.kernels()) say("  kernel  " + to_line(record));
  for (std::size_t rank = 0; rank < verdicts.size(); ++rank) {
    const Verdict& verdict = verdicts[rank];
    say("  rank " + std::to_string(rank) + "  " + (verdict.ok() ? "ok" : "WRONG") + ": error " +
        figure(verdict.error, 2) + " (limit " + figure(verdict.tolerance, 2) + ") over " +
        std::to_string(verdict.checked) + " of " + counted(verdict.total, "output"));
  }
  say("  " + std::to_string(engine.stats().compiles) + " compiled, " + std::to_string(engine.stats().disk_hits) +
      " from the disk cache" +
      (engine.stats().bundle_hits == 0 ? "" : ", " + std::to_string(engine.stats().bundle_hits) + " from bundles"));
}

Json report_as_json(const Engine& engine, const std::vector<Verdict>& verdicts) {
  Json report{{"compiles", engine.stats().compiles},
              {"disk_hits", engine.stats().disk_hits},
              {"bundle_hits", engine.stats().bundle_hits},
              {"generic_launches", engine.stats().generic_launches},
              {"kernels", Json::array()}};
  for (const KernelRecord& record : engine.kernels()) report["kernels"].push_back(to_json(record));
  for (const Verdict& verdict : verdicts) {
    report["results"].push_back({{"ok", verdict.ok()},
                                 {"error", verdict.error},
                                 {"tolerance", verdict.tolerance},
                                 {"checked", verdict.checked},
                                 {"total", verdict.total}});
  }
  return report;
}

int run_shape(const Request& request) {
  ListedShape problem = problem_of(request);
  const AnyOperator op = problem.find();
  Shape& shape = problem.shape;
  Arrays inputs;
  for (const auto& [name, path] : pairs_of(request.inputs)) inputs.emplace(name, read_npy(path));
  const std::size_t given = inputs.size();
  op.complete(shape, inputs, request.seed);
  if (request.seed_given && inputs.size() <= given)
    refuse_option("--seed", "with these --input files no input is random; leave it out");
  const Arrays expected_outputs = op.outputs(shape, 0, request.ranks);
  const Shape files = pairs_of(request.outputs);
  for (const auto& file : files) {
    if (!expected_outputs.contains(file.first)) {
      throw Error(ErrorKind::argument,
                  "there is no output '" + file.first + "'; try '" + expected_outputs.begin()->first + "'");
    }
  }

  Engine engine(options_of(request));
  const DeviceInfo device = engine.device_info();
  plans_of(request, shape, device.arch);  // refuses a shape or a plan before anything is allocated
  const std::vector<Arrays> outputs = run_once(engine, problem, inputs);
  const Checker checker(options_of(request), problem, inputs);
  std::vector<std::future<Verdict>> checks;
  checks.reserve(outputs.size());
  for (const Arrays& own : outputs)
    checks.push_back(std::async(&Checker::verdict_on, &checker, std::cref(own), static_cast<int>(checks.size())));
  std::vector<Verdict> verdicts;
  std::ranges::transform(checks, std::back_inserter(verdicts), [](auto& check) { return check.get(); });

  const std::string plan = engine.plans().at(0).plan;
  engine.wait_for_compiles();
  const bool ok = std::ranges::all_of(verdicts, &Verdict::ok);
  if (request.json) {
    Json report{{"op", op.name()},       {"shape", shape}, {"ranks", request.ranks},
                {"device", device.name}, {"plan", plan},   {"ok", ok}};
    if (!op.has_reference()) report["held_to"] = "default plan";
    report.update(report_as_json(engine, verdicts));
    print_json(report);
  } else {
    report_as_text(title_of(request, shape, where_of(device)), plan, engine, verdicts);
    if (!op.has_reference()) say(kNoReference);
  }
  if (!ok) return kFailed;
  for (const auto& [name, path] : files) write_npy(path, outputs[0].at(name));
  return 0;
}

}  // namespace

int run(const Request& request) { return for_each_shape(request, run_shape); }

}  // namespace shapejit::cli
