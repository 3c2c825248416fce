// A rank that cannot launch a kernel of the user's, or that is interrupted, never leaves its peers out of step.
#include <atomic>
#include <thread>

#include "engine/engine_state.hpp"
#include "support/backends.hpp"
#include "support/ranks.hpp"

namespace shapejit::testing {
namespace {

constexpr const char* kSwap = R"(
#include "shapejit/peers.cuh"
__global__ void swap(int* heard, int said, shapejit::Peers peers, bool waits) {
  *peers.shared<int>(1 - peers.rank()) = said;
  *heard = !waits || peers.barrier() ? *peers.shared<int>(peers.rank()) : -1;
  if (waits && !peers.barrier()) *heard = -1;
})";

struct Refusals : OnBoth {
  static constexpr Seconds kAmple{60};

  // What the peer said, or -1.
  int swap(Group& group, const Launch& where, int said, bool waits = true) {
    const auto kernel = engine.compile<void(int*, int, Peers, bool)>({.source = kSwap, .entry = "swap"});
    int* heard = static_cast<int*>(group.shared(group.rank())) + 1;
    group.launch(kernel, where, heard, said, group.peers(), waits);
    int value = 0;
    engine.state().context_state(group.device()).context()->copy(&value, heard, sizeof(value), where.stream);
    return value;
  }

  void on_two_ranks(const std::function<void(Group&, Stream)>& body) {
    engine.compile_untyped({.source = kSwap, .entry = "swap"});
    auto groups = Group::threads(engine, 2, {.shared_bytes = 8, .timeout = kAmple});
    const auto start = std::chrono::steady_clock::now();
    on_threads(engine, groups, body);
    EXPECT_LT(std::chrono::steady_clock::now() - start, kAmple / 2);
  }

  void expect_mismatch(Stream stream) {
    EXPECT_THAT(error_of(ErrorKind::peer, [&] { engine.check(stream); }), HasSubstr("made different calls"));
  }
};
SHAPEJIT_ON_BOTH(Refusals);

TEST_P(Refusals, ALaunchThatOneRankRefusesFailsTheGroupOnAllAtOnce) {
  for (const Launch& wrong : {Launch{.grid = 1000}, Launch{.block = 4096}, Launch{.shared_bytes = 1 << 30}}) {
    on_two_ranks([&](Group& group, Stream stream) {
      EXPECT_EQ(swap(group, {.stream = stream}, group.rank()), 1 - group.rank());
      Launch where = wrong;
      where.stream = stream;
      if (group.rank() == 0) {
        error_of(ErrorKind::argument, [&] { swap(group, where, 7); });
      } else {
        EXPECT_EQ(swap(group, {.stream = stream}, 7), -1);
      }
      expect_mismatch(stream);
      error_of(ErrorKind::peer, [&] { swap(group, {.stream = stream}, 8); });
    });
  }
}

TEST_P(Refusals, ALaunchThatAllRanksRefuseLeavesTheGroupWorking) {
  on_two_ranks([&](Group& group, Stream stream) {
    for (int round = 0; round < 20; ++round) {
      error_of(ErrorKind::argument, [&] { swap(group, {.block = 4096, .stream = stream}, 7); });
      EXPECT_EQ(swap(group, {.stream = stream}, round + group.rank()), round + 1 - group.rank());
    }
    engine.check(stream);
  });
}

TEST_P(Refusals, RefusalsOfDifferentLaunchesThatDoNotWaitAreNotPaired) {
  in_processes(2, [&](int rank, const AllGather& all_gather) {
    Group group(engine, rank, 2, all_gather, {.shared_bytes = 8, .timeout = kAmple});
    if (rank == 1) swap(group, {}, 1, false);
    group.refuse();
    expect_mismatch(nullptr);
  });
}

TEST_P(Refusals, AnInterruptionEndsTheWaitAndFailsTheGroup) {
  for (const Transport transport : kTransports) {
    in_processes(2, [&](int rank, const AllGather& all_gather) {
      std::atomic<int> questions_left = INT32_MAX;
      Options options = options_for(backend);
      options.interrupted = [&] { return --questions_left < 0; };
      Engine patient(options);
      Group group = join_by(transport, patient, rank, 2, all_gather, {.timeout = kAmple});
      const auto start = std::chrono::steady_clock::now();
      const auto meet = [&] {
        group.barrier();
        patient.check();
      };
      if (rank == 0) {
        questions_left = 3;
        EXPECT_THAT(error_of(ErrorKind::peer, meet), HasSubstr("rank 0 was interrupted"));
        EXPECT_LT(std::chrono::steady_clock::now() - start, Seconds(on_gpu() ? 1.5 : 5));
      }
      wait_for_all(all_gather, 2);
      if (rank == 1 && transport == Transport::ipc) {
        EXPECT_THAT(error_of(ErrorKind::peer, meet), HasSubstr("rank 0 was interrupted"));
      }
    });
  }
}

using GroupEndOnGpu = OnGpu;

TEST_F(GroupEndOnGpu, ItWaitsForItsKernelsAndLeavesACaptureIntact) {
  const auto slow = engine.compile<void(int*, int*)>({.source = R"(
    __global__ void slow(volatile int* shared, int* done) {
      for (int i = 0; i < 2000; ++i) { __nanosleep(100000); *shared = i; }
      *done = *shared;
    })",
                                                      .entry = "slow"});
  const OwnedStream busy(engine), capturing(engine);
  const Buffer done(engine, sizeof(int)), other(engine, 2 * sizeof(int));
  for (const bool on_another_thread : {false, true}) {
    auto groups = Group::threads(engine, 2, {.shared_bytes = 4});
    slow({.stream = busy}, static_cast<int*>(groups[0].shared(1)), done.data<int>());
    const Graph graph = capturing.capture([&] {
      slow({.stream = capturing}, other.data<int>(), other.data<int>() + 1);
      on_another_thread ? std::thread([&] { groups.clear(); }).join() : groups.clear();
    });
    graph(capturing);
    std::array<int, 2> values{};
    other.download(std::as_writable_bytes(std::span(values)), capturing);
    done.download(std::as_writable_bytes(std::span(values).first(1)), busy);
    EXPECT_EQ(values, (std::array{1999, 1999}));
  }
}

}  // namespace
}  // namespace shapejit::testing
