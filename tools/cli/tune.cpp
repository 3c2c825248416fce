// shapejit tune: times each shape's candidates, and stores the winner for this model of GPU.
#include <algorithm>
#include <filesystem>

#include "report.hpp"
#include "request.hpp"
#include "timing.hpp"

namespace shapejit::cli {
namespace {

Json tune_shape(const Request& request, Engine& engine, ListedShape problem) {
  const auto show = [&](const std::string& line) {
    if (!request.json) say(line);
  };
  const Operator& op = find_operator(problem.op);
  const DeviceInfo device = engine.device_info();
  std::vector<PlanInfo> plans = op.explain(problem.shape, problem.ranks, device.arch);
  // A generic plan only stands in for the others.
  plans.erase(std::remove_if(plans.begin() + 1, plans.end(), [](const PlanInfo& plan) { return plan.generic; }),
              plans.end());
  show(title_of({.op = problem.op, .ranks = problem.ranks}, problem.shape, where_of(device)));
  Json report{{"op", op.name},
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
  std::vector<Trial> trials;
  for (const PlanInfo& plan : plans) {
    const Timing timing = time_plan(options_of(request), problem, inputs, plan.name);
    trials.push_back({.name = plan.name, .right = timing.ok, .microseconds = timing.microseconds});
    report["plans"].push_back({{"name", plan.name}, {"ok", timing.ok}, {"microseconds", timing.microseconds}});
    show("  " + plan.name + ": " + (timing.ok ? figure(timing.microseconds) + " us per call" : "WRONG, so rejected"));
  }
  const std::string winner = store_winner(engine, op, problem.shape, problem.ranks, trials);
  show("  stored " + winner);
  report["winner"] = winner;
  return report;
}

bool names_a_list(const Request& request) {
  std::error_code ignored;
  if (request.op == "-" || request.op.find_first_of("./") != std::string::npos) return true;
  const bool is_operator = std::ranges::count(operators(), request.op, &Operator::name) > 0;
  return !is_operator && request.keys.empty() && std::filesystem::exists(request.op, ignored);
}

}  // namespace

int tune(const Request& request) {
  const bool listed = names_a_list(request);
  if (listed && request.ranks_given)
    refuse_option("--ranks",
                  R"(a list's lines give their own; write "ranks": )" + std::to_string(request.ranks) + " in them");
  if (listed && !request.keys.empty())
    refuse_option(request.keys[0], "a list's lines give their own keys; write it in them, or name an operator");
  const ShapeList list = listed ? ShapeList::read(request.op) : ShapeList();
  if (listed && list.size() == 0) throw Error(ErrorKind::argument, "tune: " + request.op + " lists no shapes");
  Engine engine(options_of(request));
  Json report{{"device", engine.device_info().name}, {"shapes", Json::array()}};
  if (!listed)
    report["shapes"].push_back(
        tune_shape(request, engine, {.op = request.op, .shape = pairs_of(request.keys), .ranks = request.ranks}));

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
