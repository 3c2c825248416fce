#include "timing.hpp"

#include <algorithm>

#include "operands.hpp"
#include "ranks.hpp"

namespace shapejit::cli {
namespace {

constexpr std::size_t kRotatedBytes = std::size_t{256}
                                      << 20;  // several times the L2, so that large inputs come from memory
constexpr std::size_t kMostCopies = 32;

Timing timed(Options options, const Checker& checker, const std::string& plan) {
  const ListedShape& problem = checker.problem;
  const Arrays& inputs = checker.inputs;
  const AnyOperator op = problem.find();
  const Shape& shape = problem.shape;
  options.plan = plan;
  options.jit = Jit::blocking;  // a stand-in must not be timed under this plan's name
  Engine engine(options);
  const bool emulated = engine.options().device == Backend::emulator;
  Ranks ranks(engine, problem.ranks, op.group_options(shape, problem.ranks));
  std::vector<std::vector<Operands>> copies(ranks.all().size());
  std::vector<Timing> timings(ranks.all().size());

  // Separate phases, because allocating and freeing must not meet a peer's waiting kernel.
  ranks.together([&](Rank& rank) {
    const Arrays mine = op.shard(shape, inputs, rank.index, problem.ranks);
    auto& own = copies[static_cast<std::size_t>(rank.index)];
    do {
      own.emplace_back(engine, shape, mine, op.outputs(shape, rank.index, problem.ranks), rank.stream);
    } while (!emulated && own.size() < kMostCopies && own.size() * own[0].bytes() * copies.size() <= kRotatedBytes);
  });
  const auto call = [&](Rank& rank, int number) {
    const auto& own = copies[static_cast<std::size_t>(rank.index)];
    op.call(engine, shape, own[static_cast<std::size_t>(number) % own.size()].tensors(), rank.group, rank.stream);
  };
  ranks.together([&](Rank& rank) {
    const auto start = std::chrono::steady_clock::now();
    call(rank, 0);
    engine.check(rank.stream);
    timings[static_cast<std::size_t>(rank.index)].first_call_ms =
        Seconds(std::chrono::steady_clock::now() - start).count() * 1e3;
  });
  const auto verify = [&](Rank& rank) {
    const auto index = static_cast<std::size_t>(rank.index);
    timings[index].ok = checker.verdict_on(copies[index][0].download(rank.stream), rank.index).ok();
  };
  // An output that overwrites an input is right only once.
  const bool in_place =
      std::ranges::count(op.signature().arguments, Argument::Role::updated, &Argument::role) > 0 ||
      std::ranges::any_of(views_of(shape), [](const auto& view) { return !view.second.base.empty(); });
  if (in_place) ranks.together(verify);
  const Effort effort = emulated ? Effort{.calls = 2, .rounds = 1}
                                 : Effort{.calls = copies[0].size() == kMostCopies ? 192 : 32, .rounds = 7};
  std::vector<Graph> graphs(ranks.all().size());
  ranks.together([&](Rank& rank) {
    graphs[static_cast<std::size_t>(rank.index)] = rank.stream.capture([&] {
      for (int i = 0; i < effort.calls; ++i) call(rank, i);
    });
  });
  ranks.together([&](Rank& rank) {
    const auto index = static_cast<std::size_t>(rank.index);
    timings[index].microseconds = median_microseconds(rank.stream, effort, graphs[index]);
    engine.check(rank.stream);
    timings[index].bytes = copies[index][0].bytes();
    if (!in_place) verify(rank);
  });
  Timing slowest = *std::ranges::max_element(timings, {}, &Timing::microseconds);
  slowest.ok = std::ranges::all_of(timings, &Timing::ok);
  return slowest;
}

}  // namespace

double median_microseconds(const OwnedStream& stream, const Effort& effort, const Graph& graph) {
  std::vector<double> times;
  for (int round = 0; round < effort.rounds; ++round) {
    graph(stream);  // keeps the device busy while the timed replay is queued
    times.push_back(stream.time([&] { graph(stream); }).count() * 1e6 / effort.calls);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

Timing time_plan(const Options& options, const Checker& checker, const std::string& plan) {
  try {
    return timed(options, checker, plan);
  } catch (const Error& error) {
    const bool is_its_own = error.kind() == ErrorKind::compile || error.kind() == ErrorKind::argument;
    if (!checker.problem.defined || !is_its_own) throw;
    return {.ok = false, .obstacle = error.what()};
  }
}

}  // namespace shapejit::cli
