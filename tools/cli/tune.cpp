// shapejit tune: times each shape's candidates, and stores the winner for this model of GPU.
#include <algorithm>

#include "report.hpp"
#include "request.hpp"
#include "timing.hpp"

namespace shapejit::cli {
namespace {

// A machine may lack a library that only this candidate needs.
Timing time_alternative(const Options& options, const Checker& checker, const std::string& plan) {
  try {
    return time_plan(options, checker, plan);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unavailable) throw;
    return {.ok = false, .obstacle = error.what()};
  }
}

Json tune_shape(const Request& request, Engine& engine, ListedShape problem) {
  const auto show = [&](const std::string& line) {
    if (!request.json) say(line);
  };
  const AnyOperator op = problem.find();
  const DeviceInfo device = engine.device_info();
  std::vector<PlanInfo> plans = op.explain(problem.shape, problem.ranks, device.arch);
  // A generic plan only stands in for the others.
  plans.erase(std::remove_if(plans.begin() + 1, plans.end(), [](const PlanInfo& plan) { return plan.generic; }),
              plans.end());
  show(title_of({.op = problem.op, .ranks = problem.ranks}, problem.shape, where_of(device)));
  Json report{{"op", op.name()},
              {"shape", problem.shape},
              {"ranks", problem.ranks},
              {"plans", Json::array()},
              {"winner", plans[0].name}};
  if (plans.size() == 1) {
    show("  " + plans[0].name + " is the only candidate");
    return report;
  }

  Arrays inputs;
  op.complete(problem.shape, inputs, request.seed);
  const Checker checker(options_of(request), problem, inputs);
  if (!op.has_reference()) show(kNoReference);
  std::vector<Trial> trials;
  for (const PlanInfo& plan : plans) {
    const Timing timing = (trials.empty() ? time_plan : time_alternative)(options_of(request), checker, plan.name);
    trials.push_back({.name = plan.name, .right = timing.ok, .microseconds = timing.microseconds});
    report["plans"].push_back({{"name", plan.name}, {"ok", timing.ok}, {"microseconds", timing.microseconds}});
    show("  " + plan.name + ": " +
         (timing.ok                 ? figure(timing.microseconds) + " us per call"
          : timing.obstacle.empty() ? "WRONG, so rejected"
                                    : "rejected: " + timing.obstacle));
  }
  const std::string winner = store_winner(engine, op, problem.shape, problem.ranks, trials);
  show("  stored " + winner);
  report["winner"] = winner;
  return report;
}

}  // namespace

int tune(const Request& request) {
  const std::optional<ShapeList> listed = list_of(request);
  const ShapeList list = listed.value_or(ShapeList());
  Engine engine(options_of(request));
  Json report{{"device", engine.device_info().name}, {"shapes", Json::array()}};
  if (!listed) report["shapes"].push_back(tune_shape(request, engine, problem_of(request)));

  // One shape does not cost the others their turn, and one that the tool cannot lay out is no failure.
  int status = 0;
  for (const ListedShape& problem : list.shapes()) {
    if (problem.op == "group" || (!problem.arch.empty() && problem.arch != engine.device_info().arch)) continue;
    try {
      report["shapes"].push_back(tune_shape(request, engine, problem));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::argument) status = kFailed;
      report["shapes"].push_back(
          {{"op", problem.op}, {"shape", problem.shape}, {"ranks", problem.ranks}, {"error", error.what()}});
      if (!request.json) say("  not tuned: " + problem.where + ": " + error.what());
    }
  }
  if (const std::size_t kernels = list.size() - list.shapes().size(); kernels > 0) {
    report["templates_not_tuned"] = kernels;
    if (!request.json)
      say("not tuned: " + std::to_string(kernels) +
          " of your templates' kernels, since a list has neither their launches nor "
          "their alternatives; call shapejit.tune in the program, or declare them with shapejit.operator");
  }
  if (request.json) print_json(report);
  return status;
}

}  // namespace shapejit::cli
