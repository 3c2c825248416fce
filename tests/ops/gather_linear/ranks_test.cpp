#include "support/ranks.hpp"

#include "engine/engine_state.hpp"
#include "ops/gather_linear/trial.hpp"

namespace shapejit::testing {
namespace {

using LinearRanks = OnBoth;
SHAPEJIT_ON_BOTH(LinearRanks);

TEST_P(LinearRanks, ProcessesGetTheRightResultAlsoFromAGraphWithNewData) {
  for (const int size : {2, 3, 4, 8}) {
    in_processes(size, [&](int rank, const AllGather& all_gather) {
      Group group(engine, rank, size, all_gather, {.heap_bytes = std::size_t{4096} * static_cast<std::size_t>(size)});
      EXPECT_EQ(group.sharing(), Sharing::vmm);
      expect_right_eagerly_and_replayed(engine, group, {size, 12, 32, 56});
      expect_right_eagerly_and_replayed(engine, group, {size, 35, 72, 9, DType::bf16});  // in three pieces
    });
  }
}

TEST_P(LinearRanks, ProcessesCanUseLegacyIpc) {
  in_processes(3, [&](int rank, const AllGather& all_gather) {
    Group group(engine, rank, 3, all_gather, {.sharing = Sharing::legacy_ipc});
    EXPECT_EQ(group.sharing(), Sharing::legacy_ipc);
    expect_right_eagerly_and_replayed(engine, group, {3, 12, 32, 56});
  });
}

TEST_P(LinearRanks, ThreadsGetEqualBitsForEveryTypeAndPayloadSize) {
  auto groups = Group::threads(engine, 3);
  for (const LinearShape& shape : std::vector<LinearShape>{{3, 12, 32, 56},
                                                           {3, 5, 7, 11, DType::f16},
                                                           {3, 20, 520, 17, DType::bf16},
                                                           {3, 70, 1000, 2},
                                                           {3, 0, 8, 4},
                                                           {3, 2, 0, 4}}) {
    std::vector<Array> results(groups.size(), Array(DType::f32, {0}));
    on_threads(engine, groups, [&](Group& group, Stream stream) {
      const LinearTrial trial(engine, shape, 1, {}, &group, stream);
      EXPECT_TRUE(trial.runs_right());
      results[static_cast<std::size_t>(group.rank())] = trial.out.read();
    });
    EXPECT_TRUE(same_bits(results[0], results[1]) && same_bits(results[0], results[2])) << shape.name();
  }
}

TEST_P(LinearRanks, AGroupOfOneIsAPlainProduct) {
  auto groups = Group::threads(engine, 1);
  EXPECT_TRUE(LinearTrial(engine, {1, 12, 32, 56}, 1, {}, groups.data()).runs_right());
}

TEST_P(LinearRanks, RanksMayDifferInKLayoutAndPlan) {
  std::array engines{engine, engine_with_plan("library"), engine_with_plan("generic"), engine};
  for (const std::size_t heap_bytes : {std::size_t{1} << 20, std::size_t{8} * 512}) {
    auto groups = Group::threads(engine, 4, {.heap_bytes = heap_bytes});
    on_threads(engine, groups, [&](Group& group, Stream stream) {
      const auto rank = static_cast<std::size_t>(group.rank());
      const LinearShape shape{4, 6, 104, std::array{40, 7, 19, 0}.at(rank), DType::bf16};
      LinearTrial trial(engines.at(rank), shape, 1, {.x = kViews.at(rank)}, &group, stream);
      EXPECT_TRUE(trial.runs_right()) << "rank " << rank;
      trial.refill(2);
      EXPECT_TRUE(trial.runs_right()) << "rank " << rank;
    });
  }
}

// Nothing waits between the calls, and one rank after another is slow to make its own.
TEST_P(LinearRanks, AFastRankCannotOverwriteWhatASlowOneReads) {
  const std::uint64_t calls = on_gpu() ? 200 : 12;
  auto groups = Group::threads(engine, 3);
  on_threads(engine, groups, [&](Group& group, Stream stream) {
    std::vector<LinearTrial> trials;
    for (std::uint64_t call = 0; call < calls; ++call) {
      const bool slow = std::cmp_equal(call % 3, group.rank());
      trials.emplace_back(engine, LinearShape{3, 12, 32, slow ? 560 : 2}, call, LinearViews{}, &group, stream);
    }
    for (const LinearTrial& trial : trials) trial.call();
    for (const LinearTrial& trial : trials) EXPECT_TRUE(trial.is_right());
  });
}

TEST_P(LinearRanks, TheEpochMayWrap) {
  auto groups = Group::threads(engine, 2);
  for (const Group& group : groups) {
    const detail::GroupRank& membership = group.state();
    const abi::u64 near_the_end = abi::u64{0xfffffffe} << 32;
    membership.context().copy(membership.peers().heap[group.rank()], &near_the_end, sizeof(near_the_end), nullptr);
  }
  on_threads(engine, groups, [&](Group& group, Stream stream) {
    for (std::uint64_t seed = 0; seed < 6; ++seed)
      EXPECT_TRUE(LinearTrial(engine, {2, 12, 32, 56}, seed, {}, &group, stream).runs_right());
  });
}

TEST_P(LinearRanks, DisagreeingRanksAllFailEvenWhenTheBytesAgree) {
  for (const LinearShape& other : std::vector<LinearShape>{{3, 8, 4, 5, DType::f16}, {3, 4, 8, 5, DType::bf16}}) {
    auto groups = Group::threads(engine, 3);
    on_threads(engine, groups, [&](Group& group, Stream stream) {
      const LinearTrial trial(engine, group.rank() == 2 ? other : LinearShape{3, 4, 8, 5, DType::f16}, 1, {}, &group,
                              stream);
      trial.out.write(Array(trial.inputs.shape.dtype, trial.out.tensor().sizes()));
      trial.call();
      EXPECT_THAT(error_of(ErrorKind::peer, [&] { engine.check(stream); }), HasSubstr("and 2 made different calls"));
      EXPECT_TRUE(all_nan(trial.out.read()));
      EXPECT_THAT(error_of(ErrorKind::peer, [&] { trial.call(); }), HasSubstr("make a new group"));
      EXPECT_NO_THROW(engine.check(stream));
    });
  }
}

TEST_P(LinearRanks, OneRanksRefusalFailsTheOthersButAllRefusingKeepsTheGroup) {
  auto groups = Group::threads(engine, 2);
  on_threads(engine, groups, [&](Group& group, Stream stream) {
    const LinearTrial trial(engine, {2, 12, 32, 56}, 1, {}, &group, stream);
    GatherLinear wrong = trial.arguments();
    wrong.weight = wrong.out;
    const auto refuse = [&] { return error_of(ErrorKind::argument, [&] { gather_linear(engine, wrong, stream); }); };
    EXPECT_THAT(refuse(), HasSubstr("must be [12, 64]: [K, R*H], where x is [12, 32] on 2 ranks"));
    EXPECT_TRUE(trial.runs_right());

    if (group.rank() == 0) {
      refuse();
    } else {
      trial.call();
    }
    EXPECT_THAT(error_of(ErrorKind::peer, [&] { engine.check(stream); }), HasSubstr("refused its arguments"));
  });
}

}  // namespace
}  // namespace shapejit::testing
