// shapejit bench: the device time of each candidate plan.
#include "report.hpp"
#include "request.hpp"
#include "timing.hpp"

namespace shapejit::cli {

namespace {

int bench_shape(const Request& request) {
  ListedShape problem = problem_of(request);
  const AnyOperator op = problem.find();
  Shape& shape = problem.shape;
  Arrays inputs;
  op.complete(shape, inputs, request.seed);
  const DeviceInfo device = Engine(options_of(request)).device_info();
  const std::vector<PlanInfo> plans = plans_of(request, shape, device.arch);
  if (!request.json)
    say(title_of(request, shape, where_of(device)) +
        (device.device == Device::host() ? ", whose times say nothing about a GPU's" : ""));

  Json report{{"op", op.name()}, {"shape", shape}, {"ranks", request.ranks}, {"device", device.name}};
  const Checker checker(options_of(request), problem, inputs);
  if (!request.json && !op.has_reference()) say(kNoReference);
  bool ok = true;
  for (const PlanInfo& plan : plans) {
    const Timing timing = time_plan(options_of(request), checker, plan.name);
    if (!timing.obstacle.empty()) {
      ok = ok && plan.generic && request.plan.empty();
      report["plans"].push_back({{"name", plan.name}, {"ok", false}, {"error", timing.obstacle}});
      if (!request.json)
        say("  " + plan.name + ": " +
            (plan.generic && request.plan.empty()
                 ? "does not compile, so each new size waits for its kernel; --plan generic says why"
                 : timing.obstacle));
      continue;
    }
    const double rate = static_cast<double>(timing.bytes) / timing.microseconds / 1e3;
    ok = ok && timing.ok;
    report["plans"].push_back({{"name", plan.name},
                               {"ok", timing.ok},
                               {"microseconds", timing.microseconds},
                               {"gigabytes_per_second", rate},
                               {"first_call_ms", timing.first_call_ms}});
    if (request.json) continue;
    say("  " + plan.name + ": " + figure(timing.microseconds) + " us per call, " + figure(rate) +
        " GB/s of operands, first call " + figure(timing.first_call_ms) + " ms" + (timing.ok ? "" : ", WRONG"));
  }
  if (request.json) print_json(report);
  return ok ? 0 : kFailed;
}

}  // namespace

int bench(const Request& request) { return for_each_shape(request, bench_shape); }

}  // namespace shapejit::cli
