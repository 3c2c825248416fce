#include <sys/resource.h>

#include <csignal>

#include "device/cuda/nccl_api.hpp"
#include "engine/engine_state.hpp"
#include "groups/every_operator.hpp"
#include "peer/collective.hpp"

namespace shapejit::testing {
namespace {

using NcclProcesses = OnBoth;
SHAPEJIT_ON_BOTH(NcclProcesses);

TEST_P(NcclProcesses, EveryOperatorIsRightOnSeparateHosts) {
  for (const int size : {2, 4}) {
    in_processes(size, [&](int rank, const AllGather& all_gather) {
      for (const GroupOptions& options : {small_slots(size), GroupOptions()}) {
        if (!on_gpu() && options.heap_bytes == GroupOptions().heap_bytes) continue;  // the emulator is slow
        Group group = join_by(Transport::nccl, engine, rank, size, all_gather, options);
        EXPECT_EQ(group.transport_reason(), "ranks 0 and 1 are on different hosts");
        expect_every_operator_right(engine, group, nullptr);
        EXPECT_TRUE(LinearTrial(engine, {size, 300, 32, 56}, 2, {}, &group).runs_right());
        // Odd chunks, shared-out filters, and ranks that differ in layout.
        for (const std::int64_t taps : {7, 960}) {
          const Convolution odd{
              .batch = 2, .channels = 12, .groups = 4, .length = 238 * size, .taps = taps, .sharded = true};
          EXPECT_TRUE(
              convolves_right(engine, odd, {.inputs = rank == 0 ? View::shifted : View::contiguous, .group = &group}));
        }
      }
    });
  }
}

TEST_P(NcclProcesses, GraphsReplayWithNewDataAndCountersWrap) {
  in_processes(2, [&](int rank, const AllGather& all_gather) {
    Group group = join_by(Transport::nccl, engine, rank, 2, all_gather, small_slots(2));
    auto* board = reinterpret_cast<abi::RelayBoard*>(group.state().nccl()->status().get());
    for (abi::u64* count : {&board->closed, &board->opened}) std::atomic_ref(*count).store(0xfffffffd);
    expect_right_eagerly_and_replayed(engine, group, {2, 12, 32, 56});
    expect_right_eagerly_and_replayed(engine, group, {2, 300, 32, 56});
  });
}

TEST_P(NcclProcesses, NothingCrossesButThePayloadAndAHeaderForEachPeer) {
  in_processes(4, [&](int rank, const AllGather& all_gather) {
    Group group = join_by(Transport::nccl, engine, rank, 4, all_gather);
    constexpr std::int64_t kHeaders = 3 * 8;
    auto since = [&, before = std::int64_t{0}]() mutable {
      const std::int64_t now = group.state().nccl()->bytes_sent();
      return now - std::exchange(before, now);
    };
    since();
    EXPECT_TRUE(LinearTrial(engine, {4, 12, 32, 56}, 1, {}, &group).runs_right());
    EXPECT_EQ(since(), kHeaders + 3 * 12 * 32 * 4);

    EXPECT_TRUE(mask_trial(engine, group, nullptr).suppresses_right());
    const std::int64_t objects = uneven_counts(4).at(static_cast<std::size_t>(rank));
    EXPECT_EQ(since(), kHeaders + 3 * (objects * 60 * 4 + (objects + 3) / 4 * 16));

    Convolution shape{.batch = 2, .channels = 10, .groups = 5, .length = 128, .taps = 7};
    EXPECT_TRUE(convolves_right(engine, shape, {.group = &group}));
    EXPECT_EQ(since(), kHeaders + (rank == 0 || rank == 3 ? 1 : 2) * 2 * 10 * 6 * 2);

    shape.taps = 300;
    EXPECT_TRUE(convolves_right(engine, shape, {.group = &group}));
    const std::int64_t own_channels = rank == 3 ? 1 : 3;
    EXPECT_EQ(since(), 2 * kHeaders + (10 - own_channels + 3 * own_channels) * 2 * 32 * 2);
  });
}

TEST_P(NcclProcesses, AllGoThroughNcclIfOnlySomeShareAHostAndTheLogSaysWhy) {
  in_processes(3, [&](int rank, const AllGather& all_gather) {
    // NCCL reads the variable once. It must go on taking these ranks, which share a GPU, for separate hosts.
    join_by(Transport::nccl, engine, rank, 3, all_gather);
    const ScopedVariable host("NCCL_HOSTID", rank == 2 ? "far" : "near");
    Engine talkative({.cache_dir = engine.options().cache_dir, .device = backend, .log = "info"});
    const std::string log = stderr_of([&] {
      Group group(talkative, rank, 3, all_gather);
      EXPECT_TRUE(LinearTrial(talkative, {3, 12, 32, 56}, 1, {}, &group).runs_right());
      EXPECT_THAT(error_of(ErrorKind::unavailable, [&] { std::ignore = group.peers(); }),
                  HasSubstr("no peer pointers"));
    });
    EXPECT_THAT(log, HasSubstr("uses nccl: ranks 0 and 2 are on different hosts"));
    for (const GroupOptions& options : {GroupOptions{.transport = Transport::ipc}, GroupOptions{.shared_bytes = 8}}) {
      EXPECT_THAT(error_of(ErrorKind::unavailable, [&] { Group(engine, rank, 3, all_gather, options); }),
                  HasSubstr("but ranks 0 and 2 are on different hosts"));
    }
  });
}

using NcclTwin = OnEmulator;

TEST_F(NcclTwin, AllGoThroughNcclIfOneProcessCannotShareItsHeap) {
  in_processes(3, [&](int rank, const AllGather& all_gather) {
    if (rank == 1) {
      ASSERT_NE(std::signal(SIGXFSZ, SIG_IGN), SIG_ERR);
      const rlimit small_files{16 << 20, 16 << 20};
      ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &small_files), 0);
    }
    const std::string log = stderr_of([&] {
      Group group(engine, rank, 3, all_gather);
      EXPECT_EQ(group.transport(), Transport::nccl);
      EXPECT_THAT(group.transport_reason(), AllOf(HasSubstr("cannot map"), HasSubstr("on rank 1")));
      EXPECT_TRUE(LinearTrial(engine, {3, 12, 32, 56}, 1, {}, &group).runs_right());
    });
    EXPECT_EQ(log.find("goes through NCCL, because the ranks cannot map") != std::string::npos, rank == 0) << log;
  });
}

TEST_F(NcclTwin, OneRanksWishDecidesAndOppositeWishesAreAnError) {
  detail::run_as_ranks(2, Seconds(60), [&](int rank, const AllGather& all_gather) {
    const auto join = [&](Transport first) {
      return Group(engine, rank, 2, all_gather, {.transport = rank == 0 ? first : Transport::nccl});
    };
    EXPECT_EQ(join(Transport::automatic).transport_reason(), "rank 1 asks for nccl (SHAPEJIT_TRANSPORT)");
    EXPECT_THAT(error_of(ErrorKind::argument, [&] { join(Transport::ipc); }), HasSubstr("but rank 0 asks for ipc"));
  });
  for (const char* name : {"nccl", "IPC"}) {
    const ScopedVariable variable("SHAPEJIT_TRANSPORT", name);
    Engine told(options_for(backend));
    EXPECT_EQ(to_string(Group::threads(told, 2)[1].transport()), detail::lowercase(name));
  }
  const ScopedVariable variable("SHAPEJIT_TRANSPORT", "tcp");
  EXPECT_THAT(error_of(ErrorKind::argument, [] { Engine(); }), HasSubstr("use auto, ipc or nccl"));
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { Group::from_nccl(engine, nullptr); }), HasSubstr("is null"));
}

TEST_F(NcclTwin, ThirtyTwoRanksWorkOnBothTransports) {
  for (const Transport transport : kTransports) {
    auto groups = Group::threads(engine, 32, {.heap_bytes = 1 << 20, .transport = transport});
    on_threads(engine, groups,
               [&](Group& group, Stream stream) { expect_every_operator_right(engine, group, stream); });
  }
}

using NcclProcessesOnGpu = OnGpu;

TEST_F(NcclProcessesOnGpu, AGroupFromTheHostsCommunicatorOutlivesIt) {
  in_processes(2, [&](int rank, const AllGather& all_gather) {
    const ScopedVariable host("NCCL_HOSTID", std::to_string(rank).c_str());
    const detail::cuda::Nccl& nccl = detail::cuda::nccl();
    detail::Invitation own{};
    std::array<detail::Invitation, 2> all{};
    ASSERT_EQ(rank == 0 ? nccl.unique_id(&own) : 0, 0);
    all_gather(own, std::as_writable_bytes(std::span(all)));
    ncclComm* communicator = nullptr;
    ASSERT_EQ(nccl.init(&communicator, 2, all[0], rank, nullptr), 0);

    Group group = Group::from_nccl(engine, communicator);
    EXPECT_EQ(nccl.destroy(communicator), 0);
    EXPECT_EQ(group.rank(), rank);
    EXPECT_EQ(group.transport(), Transport::nccl);
    expect_every_operator_right(engine, group, nullptr);
  });
}

}  // namespace
}  // namespace shapejit::testing
