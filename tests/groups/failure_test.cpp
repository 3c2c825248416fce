// Every failure of a peer is an error on the others, in time, and a new group then works. On both transports.
#include <csignal>
#include <thread>

#include "groups/every_operator.hpp"

namespace shapejit::testing {
namespace {

struct FailingProcesses : OnBoth {
  using Join = std::function<Group(int size, Seconds timeout)>;

  // Afterwards the ranks that are left make a new group.
  void on_each_transport(int size, const std::function<void(int rank, const Join&, const AllGather&)>& body,
                         bool last_is_killed = false) {
    for (const Transport transport : kTransports) {
      in_processes(
          size,
          [&](int rank, const AllGather& all_gather) {
            SCOPED_TRACE(to_string(transport));
            const Join join = [&](int ranks, Seconds timeout) {
              return join_by(transport, engine, rank, ranks, all_gather, {.timeout = timeout});
            };
            body(rank, join, all_gather);
            Group fresh = join(size - int{last_is_killed}, kAmple);
            expect_right_eagerly_and_replayed(engine, fresh, {fresh.size(), 12, 32, 56});
          },
          last_is_killed);
    }
  }

  // The message of the failure that `calls`, or the check after them, must end in within `limit`.
  std::string failure_of(Stream stream, Seconds limit, const std::function<void()>& calls) {
    const auto start = std::chrono::steady_clock::now();
    std::string message = error_of(ErrorKind::peer, [&] {
      calls();
      engine.check(stream);
    });
    EXPECT_LT(std::chrono::steady_clock::now() - start, limit);
    return message;
  }

  // So that no compile counts against a short timeout.
  void warm_up(const Join& join, int size) {
    Group group = join(size, kAmple);
    EXPECT_TRUE(LinearTrial(engine, {size, 12, 32, 56}, 1, {}, &group).runs_right());
  }

  static constexpr Seconds kAmple{60}, kShort{2}, kSlack{4};
};
SHAPEJIT_ON_BOTH(FailingProcesses);

TEST_P(FailingProcesses, ARankThatNeverCallsIsNamed) {
  on_each_transport(3, [&](int rank, const Join& join, const AllGather& all_gather) {
    warm_up(join, 3);
    const OwnedStream stream(engine);
    Group group = join(3, kShort);
    const LinearTrial trial(engine, {3, 12, 32, 56}, 1, {}, &group, stream);
    trial.out.write(Array(DType::f32, {12, 56}));
    const Graph graph = stream.capture([&] {
      for (int call = 0; call < 10; ++call) trial.call();
    });
    wait_for_all(all_gather, 3);
    if (rank != 1) {
      EXPECT_THAT(failure_of(stream, kShort + kSlack, [&] { graph(stream); }),
                  ::testing::ContainsRegex("rank 1 (did not make a call within 2 s|cannot be reached)"));
      EXPECT_TRUE(all_nan(trial.out.read()));
    }
    wait_for_all(all_gather, 3);
    if (rank == 1) failure_of(stream, kShort + kSlack, [&] { graph(stream); });
  });
}

// On a GPU the launch queue fills, so the caller is inside a launch when the time runs out.
TEST_P(FailingProcesses, ThousandsOfCallsMayBeQueuedBehindTheFailure) {
  on_each_transport(2, [&](int rank, const Join& join, const AllGather& all_gather) {
    warm_up(join, 2);
    Group group = join(2, kShort);
    const LinearTrial trial(engine, {2, 12, 32, 56}, 1, {}, &group);
    if (rank == 0) {
      const auto calls = [&] {
        for (int call = 0; call < 5000; ++call) trial.call();
      };
      EXPECT_THAT(failure_of(nullptr, kShort + kSlack, calls), HasSubstr("rank 1 did not make a call"));
      EXPECT_TRUE(all_nan(trial.out.read()));
    }
    wait_for_all(all_gather, 2);
  });
}

TEST_P(FailingProcesses, AKilledRankIsNamed) {
  on_each_transport(
      4,
      [&](int rank, const Join& join, const AllGather& all_gather) {
        warm_up(join, 4);
        Group group = join(4, kShort);
        const LinearTrial trial(engine, {4, 12, 32, 56}, 1, {}, &group);
        EXPECT_TRUE(trial.runs_right());
        wait_for_all(all_gather, 4);
        if (rank == 3) std::ignore = std::raise(SIGKILL);
        EXPECT_THAT(failure_of(nullptr, kShort + kSlack, [&] { trial.call(); }),
                    ::testing::ContainsRegex("(rank|ranks [012, ]*) ?3 (did not make a call|cannot be reached)"));
        EXPECT_TRUE(all_nan(trial.out.read()));
      },
      true);
}

TEST_P(FailingProcesses, ARankMayBeKilledInTheMidstOfItsCalls) {
  on_each_transport(
      3,
      [&](int rank, const Join& join, const AllGather& /*all_gather*/) {
        warm_up(join, 3);
        Group group = join(3, kShort);
        const LinearTrial trial(engine, {3, 12, 32, 56}, 1, {}, &group);
        if (rank == 2) {
          std::thread([] {
            std::this_thread::sleep_for(std::chrono::milliseconds(300));
            std::ignore = std::raise(SIGKILL);
          }).detach();
        }
        failure_of(nullptr, kShort + kSlack, [&] {
          for (;;) ASSERT_TRUE(trial.runs_right());
        });
      },
      true);
}

TEST_P(FailingProcesses, RanksThatDisagreeOrRefuseFailAtOnce) {
  on_each_transport(3, [&](int rank, const Join& join, const AllGather& all_gather) {
    Engine unable({.cache_dir = fresh_folder(), .device = backend, .jit = Jit::off});
    const auto linear = [](Engine& on, Group& group, const LinearShape& shape) {
      LinearTrial(on, shape, 1, {}, &group).call();
    };
    const std::vector<std::function<void(Group&)>> odd_calls{
        [&](Group& group) { linear(engine, group, {3, 300, 32, 56}); },
        [&](Group& group) { linear(engine, group, {3, 12, 64, 56, DType::bf16}); },  // as many bytes
        [&](Group& group) { suppress_masks(engine, mask_trial(engine, group, nullptr).arguments()); },
        [&](Group& group) { error_of(ErrorKind::argument, [&] { linear(engine, group, {4, 12, 32, 56}); }); },
        [&](Group& group) { error_of(ErrorKind::unavailable, [&] { linear(unable, group, {3, 12, 32, 56}); }); }};
    for (const auto& odd_call : odd_calls) {
      Group group = join(3, kAmple);
      const LinearTrial trial(engine, {3, 12, 32, 56}, 1, {}, &group);
      trial.out.write(Array(DType::f32, {12, 56}));
      EXPECT_THAT(failure_of(nullptr, kAmple / 2, [&] { rank == 2 ? odd_call(group) : trial.call(); }),
                  HasSubstr("and 2 made different calls"));
      EXPECT_TRUE(rank == 2 || all_nan(trial.out.read()));
      wait_for_all(all_gather, 3);
    }
  });
}

}  // namespace
}  // namespace shapejit::testing
