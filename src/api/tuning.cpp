#include "shapejit/tuning.hpp"

#include <algorithm>
#include <cmath>

#include "api/trials.hpp"
#include "core/error.hpp"
#include "core/log.hpp"
#include "engine/engine_state.hpp"

namespace shapejit {
namespace detail {
namespace {

constexpr double kLeastGain = 0.02;  // less than this is noise
constexpr int kTuningRounds = 7;

std::string record_winner(Engine& engine, TuningRecord record, std::span<const Trial> trials,
                          std::optional<Device> device) {
  const Trial* best = nullptr;
  const auto cost = [&](const Trial& trial) {
    return trial.microseconds * (&trial == trials.data() ? 1 - kLeastGain : 1);
  };
  for (const Trial& trial : trials) {
    if (!trial.right) continue;
    if (!std::isfinite(trial.microseconds)) reject("tune: the time of '{}' is {}", trial.name, trial.microseconds);
    record.microseconds[trial.name] = trial.microseconds;
    if (best == nullptr || cost(trial) < cost(*best)) best = &trial;
  }
  if (best == nullptr)
    fail(ErrorKind::device, "tune: none of the {} candidates gave the right result, so nothing is stored",
         trials.size());
  record.gpu = engine.device_info(device).name;
  record.winner = best->name;
  engine.state().resources().tunings.add(std::move(record));
  return best->name;
}

// The median of rounds of calls. The stream is held while the host queues them, so that its time does not count.
double microseconds_without_graph(const Candidate& candidate, Context& context, Stream stream) {
  const Seconds once = context.time(stream, [&] { candidate.queue(stream); });
  const int calls = static_cast<int>(std::clamp(2e-3 / std::max(once.count(), 1e-9), 1.0, 20.0));
  std::array<double, kTuningRounds> times{};
  for (double& time : times) {
    context.hold(stream, std::min(2 * calls * once, Seconds(0.01)) + Seconds(0.001));
    const Seconds all = context.time(stream, [&] {
      for (int i = 0; i < calls; ++i) candidate.queue(stream);
    });
    time = all.count() * 1e6 / calls;
  }
  std::ranges::sort(times);
  return times[kTuningRounds / 2];
}

std::string tune_by(Engine& engine, const std::string& problem, std::span<const Candidate> candidates, Stream stream,
                    std::optional<Device> device, const std::function<double(const Candidate&)>& microseconds) {
  if (candidates.empty()) reject("tune: {} has no candidates", problem);
  for (const Candidate& candidate : candidates) {
    if (!candidate.queue || !candidate.is_right)
      reject("tune: the candidate '{}' needs both queue and is_right", candidate.name);
    if (std::ranges::count(candidates, candidate.name, &Candidate::name) > 1)
      reject("tune: two candidates are named '{}'", candidate.name);
  }
  std::vector<Trial> trials;
  trials.reserve(candidates.size());
  for (const Candidate& candidate : candidates) {
    candidate.queue(stream);
    engine.check(stream, device);
    const bool right = candidate.is_right();
    if (!right) log_warning(text("tune: '{}' gives a wrong result for {}, and is rejected", candidate.name, problem));
    trials.push_back({.name = candidate.name, .right = right, .microseconds = right ? microseconds(candidate) : 0});
  }
  return record_winner(engine, {.gpu = {}, .op = {}, .shape = {{"problem", problem}}, .winner = {}}, trials, device);
}

}  // namespace

double microseconds_of(const Candidate& candidate, const OwnedStream& stream) {
  const double once = stream.time([&] { candidate.queue(stream); }).count();
  const int calls = static_cast<int>(std::clamp(2e-3 / std::max(once, 1e-9), 1.0, 100.0));
  const Graph graph = stream.capture([&] {
    for (int i = 0; i < calls; ++i) candidate.queue(stream);
  });
  std::array<double, kTuningRounds> times{};
  for (double& time : times) {
    graph(stream);  // keeps the device busy while the timed replay is queued
    time = stream.time([&] { graph(stream); }).count() * 1e6 / calls;
  }
  std::ranges::sort(times);
  return times[kTuningRounds / 2];
}

}  // namespace detail

std::string tune(Engine& engine, const std::string& problem, std::span<const Candidate> candidates,
                 std::optional<Device> device) {
  const OwnedStream stream(engine, device);
  return detail::tune_by(engine, problem, candidates, stream, device,
                         [&](const Candidate& candidate) { return detail::microseconds_of(candidate, stream); });
}

std::string tune_on_stream(Engine& engine, const std::string& problem, std::span<const Candidate> candidates,
                           Stream stream, std::optional<Device> device) {
  detail::Context& context = *engine.state().context_state(device).context();
  return detail::tune_by(engine, problem, candidates, stream, device, [&](const Candidate& candidate) {
    return detail::microseconds_without_graph(candidate, context, stream);
  });
}

std::optional<std::string> tuned(Engine& engine, const std::string& problem, std::optional<Device> device) {
  return engine.state().resources().tunings.of(problem, engine.device_info(device).name);
}

std::string store_winner(Engine& engine, const Operator& op, const Shape& shape, int ranks,
                         std::span<const Trial> trials, std::optional<Device> device) {
  return store_winner(engine, AnyOperator(op), shape, ranks, trials, device);
}

std::string store_winner(Engine& engine, const AnyOperator& op, const Shape& shape, int ranks,
                         std::span<const Trial> trials, std::optional<Device> device) {
  const std::vector<PlanInfo> plans = op.explain(shape, ranks, engine.device_info(device).arch);
  for (const Trial& trial : trials) {
    if (std::ranges::find(plans, trial.name, &PlanInfo::name) == plans.end())
      detail::reject("tune: this shape of {} has no plan '{}'", op.name(), trial.name);
  }
  return detail::record_winner(engine, {.gpu = {}, .op = op.full_name(), .shape = shape, .ranks = ranks, .winner = {}},
                               trials, device);
}

}  // namespace shapejit
