// shapejit doctor: what this machine offers, whether a kernel runs on it, and how a set of ranks would talk.
#include <iostream>

#include "gathering.hpp"
#include "report.hpp"
#include "request.hpp"

namespace shapejit::cli {
namespace {

Finding try_a_kernel(Engine& engine) {
  try {
    constexpr int kValue = 42;
    const auto store = engine.compile<void(int*)>({.source = "__global__ void doctor(int* out) { *out = kValue; }",
                                                   .entry = "doctor",
                                                   .constants = {{"kValue", kValue}}});
    const Buffer buffer(engine, sizeof(int));
    store({}, buffer.data<int>());
    int result = 0;
    buffer.download(std::as_writable_bytes(std::span(&result, 1)));
    const bool right = result == kValue;
    return {.name = "launch",
            .usable = right,
            .detail = (right ? "a kernel ran " : "a kernel gave a wrong result ") + where_of(engine.device_info())};
  } catch (const Error& error) {
    return {.name = "launch", .usable = false, .detail = error.what()};
  }
}

Finding try_a_group(Engine& engine, Gathering& gathering) {
  try {
    Group group = gathering.join(engine);
    group.barrier();
    engine.check(nullptr, group.device());
    return {.name = "transport",
            .usable = true,
            .detail = std::string(to_string(group.transport())) + " for " + counted(group.size(), "rank") +
                      ", because " + group.transport_reason()};
  } catch (const Error& error) {
    return {.name = "transport", .usable = false, .detail = error.what()};
  }
}

}  // namespace

int doctor(const Request& request) {
  std::optional<Gathering> gathering;
  if (request.ranks_given || !request.folder.empty()) gathering.emplace(request);
  // Its own kernel is in no bundle, and belongs in no trace.
  Options options = Engine(options_of(request)).options();
  options.jit = Jit::blocking;
  options.trace = "";
  Engine engine(options);
  const auto together = gathering ? std::optional(try_a_group(engine, *gathering)) : std::nullopt;
  // Rank 0 reports. A launcher would end it if another rank failed first, so they only say what they saw.
  if (gathering && together && gathering->rank() != 0) {
    if (!together->usable && !request.folder.empty())
      std::cerr << "rank " << gathering->rank() << ": " << together->detail << '\n';
    return 0;
  }

  std::vector<Finding> findings = examine_system(engine);
  findings.push_back(try_a_kernel(engine));
  const bool ok = findings.back().usable && (!together || together->usable);
  if (together) findings.push_back(*together);
  Json report{{"version", version()}, {"ok", ok}};
  if (!request.json) say(std::string("shapejit ") + version());
  for (const Finding& finding : findings) {
    report[finding.name] = {{"usable", finding.usable}, {"detail", finding.detail}};
    if (!request.json)
      say("  " + finding.name + std::string(10 - finding.name.size(), ' ') + (finding.usable ? "ok   " : "no   ") +
          finding.detail);
  }
  if (request.json) print_json(report);
  return ok ? 0 : kFailed;
}

}  // namespace shapejit::cli
