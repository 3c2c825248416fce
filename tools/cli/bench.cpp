// shapejit bench: the device time of each candidate plan.
#include "report.hpp"
#include "request.hpp"
#include "timing.hpp"

namespace shapejit::cli {

int bench(const Request& request) {
  const Operator& op = find_operator(request.op);
  Shape shape = pairs_of(request.keys);
  Arrays inputs;
  op.complete(shape, inputs, request.seed);
  const DeviceInfo device = Engine(options_of(request)).device_info();
  const std::vector<PlanInfo> plans = plans_of(request, shape, device.arch);
  if (!request.json)
    say(title_of(request, shape, where_of(device)) +
        (device.device == Device::host() ? ", whose times say nothing about a GPU's" : ""));

  Json report{{"op", op.name}, {"shape", shape}, {"ranks", request.ranks}, {"device", device.name}};
  bool ok = true;
  for (const PlanInfo& plan : plans) {
    const Timing timing =
        time_plan(options_of(request), {.op = request.op, .shape = shape, .ranks = request.ranks}, inputs, plan.name);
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

}  // namespace shapejit::cli
