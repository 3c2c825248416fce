// The timeout holds with the real NCCL under NCCL_COMM_BLOCKING=1. tests/python/mock_nccl.cpp stands in without a GPU.
#include "engine/engine_state.hpp"
#include "groups/every_operator.hpp"

namespace shapejit::testing {
namespace {

struct BlockingNccl : OnGpu {
  static std::string failure_within(Seconds limit, const std::function<void()>& calls) {
    const auto start = std::chrono::steady_clock::now();
    std::string message = error_of(ErrorKind::peer, calls);
    EXPECT_LT(std::chrono::steady_clock::now() - start, limit);
    return message;
  }

  const ScopedVariable blocking{"NCCL_COMM_BLOCKING", "1"};
};

// The launch queue fills, so the caller may be inside NCCL when the time runs out. Each number of kernels before the
// calls makes another of a call's launches the one that finds it full.
TEST_F(BlockingNccl, CallsEndIfAPeerNeverCallsAndANewGroupWorks) {
  in_processes(2, [&](int rank, const AllGather& all_gather) {
    const LinearShape shape{2, 12, 32, 56};
    const LinearTrial alone(engine, shape, 1, {});
    EXPECT_TRUE(alone.runs_right());
    Group patient = join_by(Transport::nccl, engine, rank, 2, all_gather);
    EXPECT_TRUE(
        LinearTrial(engine, shape, 1, {}, &patient).runs_right());  // no compile counts against the timeout below
    for (int extra = 0; extra < 4; ++extra) {
      Group group = join_by(Transport::nccl, engine, rank, 2, all_gather, {.timeout = Seconds(2)});
      const LinearTrial trial(engine, shape, 1, {}, &group);
      EXPECT_TRUE(trial.runs_right());
      const auto calls = [&] {
        trial.call();
        for (int call = 0; call < extra; ++call) alone.call();
        for (int call = 0; call < 5000; ++call) trial.call();
        engine.check();
      };
      if (rank == 0) {
        EXPECT_THAT(failure_within(Seconds(6), calls), HasSubstr("rank 1 did not make a call within 2 s"));
      }
      wait_for_all(all_gather, 2);
    }
  });
}

// The process must also exit cleanly, with the thread that it has left inside NCCL.
TEST_F(BlockingNccl, ConnectingEndsIfAPeerNeverComes) {
  in_processes(2, [&](int rank, const AllGather& all_gather) {
    // NCCL loads its kernels first, which the short patience below does not allow for.
    Group group = join_by(Transport::nccl, engine, rank, 2, all_gather);
    if (rank == 0) {
      detail::Context& context = *engine.state().context_state(std::nullopt).context();
      const detail::Invitation invitation = context.invite(0);
      EXPECT_THAT(failure_within(Seconds(5), [&] { context.connect(invitation, 0, 2, Seconds(3)); }),
                  HasSubstr("did not connect within 3 s"));
    }
    EXPECT_TRUE(LinearTrial(engine, {2, 12, 32, 56}, 1, {}, &group).runs_right());
  });
}

}  // namespace
}  // namespace shapejit::testing
