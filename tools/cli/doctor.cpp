// shapejit doctor: what this machine offers, whether a kernel runs on it, and whether and how fast ranks work together.
#include <iostream>

#include "examiner.hpp"
#include "report.hpp"
#include "request.hpp"
#include "supervisor.hpp"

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

void say_row(std::initializer_list<std::string> cells, std::size_t width) {
  std::string line;
  std::size_t column = 2;
  for (const std::string& cell : cells) {
    line.resize(std::max(line.size() + 1, std::exchange(column, column + width)), ' ');
    line += cell;
  }
  say(line);
}

constexpr std::size_t kNarrow = 10, kWide = 24;

std::string string_at(const Json& object, const char* key) { return object.at(key); }

void say_ranks(const Json& report) {
  if (report.contains("auto") && report["auto"]["overridden"] == true) {
    say_row({"auto", "would choose " + string_at(report["auto"], "transport") + ", because " +
                         string_at(report["auto"], "reason")},
            kNarrow);
  }
  for (const Json& each : report.value("ranks", Json::array())) {
    const std::string where = string_at(each, "uuid").empty()
                                  ? "the emulator"
                                  : string_at(each, "device") + " (" + string_at(each, "name") + ", " +
                                        string_at(each, "uuid").substr(0, 8) + ")";
    say_row({ranks_named({each["rank"].get<int>()}), where + " of " + string_at(each, "host")}, kNarrow);
  }
}

void say_operators(const Json& transports) {
  const auto verdict = [&](const char* transport, const std::string& op) -> std::string {
    const Json verdicts = transports.value(transport, Json::object()).value("operators", Json::array());
    for (const Json& each : verdicts) {
      if (each["op"] == op) return each["ok"] == true ? "ok" : each.contains("error") ? "WRONG" : "FAILED";
    }
    return "not run";
  };
  say("Each operator against its reference, on every rank");
  say_row({"", "over ipc", "over nccl"}, kWide);
  for (const AnyOperator& op : collective_operators())
    say_row({op.name(), verdict("ipc", op.name()), verdict("nccl", op.name())}, kWide);
}

void say_speeds(const Json& speeds, const Json& transports) {
  const auto size_at = [&](const char* key) {
    const auto kibibytes = speeds[key].get<double>() / 1024;
    return kibibytes < 1024 ? figure(kibibytes) + " KiB" : figure(kibibytes / 1024) + " MiB";
  };
  say("An all-gather, and the rate at which each rank receives from the others");
  if (!string_at(speeds, "caveat").empty()) say("  NOTE: " + string_at(speeds, "caveat"));
  say_row({"", size_at("small_bytes") + " from each", size_at("large_bytes") + " from each"}, kWide);
  for (const auto& [key, label, transport] : {std::tuple{"ipc", "ours over ipc", "ipc"},
                                              {"nccl", "ours over nccl", "nccl"},
                                              {"nccl_alone", "NCCL's own", "nccl"}}) {
    const Json state = transports.value(transport, Json::object());
    if (speeds.contains(key)) {
      say_row(
          {label, figure(speeds[key]["microseconds"]) + " us", figure(speeds[key]["gigabytes_per_second"]) + " GB/s"},
          kWide);
    } else {
      const bool is_missing = !state.empty() && !state.contains("operators");
      say_row({label, "not run: " + (is_missing ? string_at(state, "detail") : "see the faults")}, kWide);
    }
  }
}

// The part of the report that the ranks have made, however far they got.
Json report_of(const Outcome& outcome) {
  Json report = outcome.report.is_null() ? Json{{"faults", Json::array()}} : outcome.report;
  if (outcome.failure) report["faults"].push_back(*outcome.failure);
  if (!report.contains("transport"))
    report["transport"] = {{"usable", false}, {"detail", outcome.failure.value_or("rank 0 left no report")}};
  return report;
}

}  // namespace

int doctor(const Request& request) {
  const bool has_ranks = request.ranks_given || !request.folder.empty();
  if (request.quick && !has_ranks) refuse_option("--quick", "there is no group to make; add --ranks, or leave it out");
  // Its own kernels are in no bundle, and belong in no trace.
  Options options = Engine(options_of(request)).options();
  options.jit = Jit::blocking;
  options.trace = "";

  Json together = Json::object();
  if (has_ranks) {
    const Outcome outcome =
        supervise(request, *options.timeout, [&](const Seat& seat) { examine_ranks(options, seat, request.quick); });
    // Rank 0 reports. A launcher would end it if another rank failed first, so they only say what they saw.
    if (!outcome.reports) {
      if (outcome.failure) std::cerr << "shapejit: " << *outcome.failure << '\n';
      return 0;
    }
    together = report_of(outcome);
  }

  Engine engine(options);
  std::vector<Finding> findings = examine_system(engine);
  findings.push_back(try_a_kernel(engine));
  const bool ok =
      findings.back().usable && (!has_ranks || (together["transport"]["usable"] == true && together["faults"].empty()));
  if (has_ranks)
    findings.push_back(
        {.name = "transport", .usable = together["transport"]["usable"], .detail = together["transport"]["detail"]});
  if (request.json) {
    Json report{{"version", version()}, {"ok", ok}};
    for (const Finding& finding : findings)
      report[finding.name] = {{"usable", finding.usable}, {"detail", finding.detail}};
    report.update(together);
    print_json(report);
    return ok ? 0 : kFailed;
  }

  say(std::string("shapejit ") + version());
  for (const Finding& finding : findings)
    say_row({finding.name, (finding.usable ? "ok   " : "no   ") + finding.detail}, kNarrow);
  say_ranks(together);
  if (together.contains("transports")) {
    say_operators(together["transports"]);
    say_speeds(together["all_gather"], together["transports"]);
  }
  for (const Json& fault : together.value("faults", Json::array())) say("FAULT: " + fault.get<std::string>());
  return ok ? 0 : kFailed;
}

}  // namespace shapejit::cli
