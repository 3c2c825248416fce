// What may go on beside a group's waiting kernels.
#include <future>
#include <thread>

#include "groups/every_operator.hpp"

namespace shapejit::testing {
namespace {

using Coexisting = OnBoth;
SHAPEJIT_ON_BOTH(Coexisting);

// An engine loads its modules at its first call and unloads them when it ends. The ranks take turns at being late.
void load_and_free_between_calls(Backend backend, Group& group, Stream stream) {
  for (int call = 0; call < 6; ++call) {
    if (call % group.size() == group.rank()) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    Options options = options_for(backend);
    options.plan = std::array{"direct", "library", "generic"}.at(static_cast<std::size_t>((call + group.rank()) % 3));
    Engine fresh(options);
    const LinearTrial trial(fresh, {group.size(), 12, 32, 56}, 1, {}, &group, stream);
    trial.call();
    EXPECT_EQ(Buffer(fresh, 1 << 22).bytes(), 1 << 22);
    EXPECT_TRUE(trial.is_right());
  }
}

TEST_P(Coexisting, ThreadsMayLoadModulesFreeMemoryAndSwitchPlans) {
  auto groups = Group::threads(engine, 3);
  on_threads(engine, groups, [&](Group& group, Stream stream) { load_and_free_between_calls(backend, group, stream); });
}

TEST_P(Coexisting, ProcessesOverNcclMayToo) {
  in_processes(3, [&](int rank, const AllGather& all_gather) {
    Group group = join_by(Transport::nccl, engine, rank, 3, all_gather);
    load_and_free_between_calls(backend, group, nullptr);
  });
}

TEST_P(Coexisting, GridsThatWouldEachFillTheGpuStillMeet) {
  const std::int64_t outputs = on_gpu() ? 40000 : 300;
  auto groups = Group::threads(engine, 4);
  // Replays do not meet on the host, so the first rank's blocks are all waiting before the next one's start.
  std::vector<OwnedStream> streams;
  std::vector<LinearTrial> trials;
  std::vector<Graph> graphs;
  streams.reserve(4);
  trials.reserve(4);
  graphs.reserve(4);
  for (Group& group : groups) {
    const OwnedStream& stream = streams.emplace_back(engine);
    trials.emplace_back(engine, LinearShape{4, 2, 32, outputs}, 1, LinearViews{}, &group, stream);
    graphs.push_back(stream.capture([&] { trials.back().call(); }));
  }
  on_threads(engine, groups, [&](Group& group, Stream /*stream*/) {
    const auto rank = static_cast<std::size_t>(group.rank());
    std::this_thread::sleep_for(std::chrono::milliseconds(20 * rank));
    graphs[rank](streams[rank]);
    engine.check(streams[rank]);
  });
  for (const LinearTrial& trial : trials) EXPECT_TRUE(trial.is_right());
}

// Nothing waits between the calls, so a fast rank runs ahead as far as the protocol lets it.
void use_two_groups_at_once(Engine& engine, Group& first, Group& second) {
  const std::array streams{OwnedStream(engine), OwnedStream(engine)};
  std::vector<LinearTrial> trials;
  trials.reserve(16);
  for (std::uint64_t call = 0; call < 16; ++call) {
    trials.emplace_back(engine, LinearShape{2, 12, 32, 56}, call, LinearViews{}, call % 2 == 0 ? &first : &second,
                        streams.at(call % 2));
  }
  EXPECT_TRUE(LinearTrial(engine, {2, 12, 32, 56}, 99, {}, &first).runs_right());
  const auto use = [&](std::size_t call) {
    for (; call < trials.size(); call += 2) trials[call].call();
  };
  auto other = std::async(std::launch::async, use, 1);
  use(0);
  other.get();
  for (const LinearTrial& trial : trials) EXPECT_TRUE(trial.is_right());
}

TEST_P(Coexisting, TwoGroupsOfProcessesRunOnTwoStreams) {
  in_processes(2, [&](int rank, const AllGather& all_gather) {
    for (const Transport transport : kTransports) {
      Group first = join_by(transport, engine, rank, 2, all_gather);
      Group second = join_by(transport, engine, rank, 2, all_gather);
      use_two_groups_at_once(engine, first, second);
    }
  });
}

}  // namespace
}  // namespace shapejit::testing
