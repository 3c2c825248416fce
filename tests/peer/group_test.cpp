#include <filesystem>
#include <future>

#include "peer/collective.hpp"
#include "support/backends.hpp"
#include "support/ranks.hpp"

namespace shapejit::testing {
namespace {

using Groups = OnBoth;
SHAPEJIT_ON_BOTH(Groups);

// Each rank writes into its neighbour's memory, and after a barrier reads its own.
void expect_to_hear_from_neighbour(Engine& engine, Group& group, Stream stream) {
  const auto copy = engine.compile<void(int*, const int*, int)>(
      {.source = "__global__ void add(int* to, const int* from, int extra) { *to = *from + extra; }", .entry = "add"});
  const Buffer heard(engine, sizeof(int));
  const auto shared = [&](int rank) { return static_cast<int*>(group.shared(rank % group.size())); };
  copy({.stream = stream}, shared(group.rank() + 1), shared(group.rank()) + 1, 100 + group.rank());
  group.barrier(stream);
  copy({.stream = stream}, heard.data<int>(), shared(group.rank()), 0);
  int value = 0;
  heard.download(std::as_writable_bytes(std::span(&value, 1)), stream);
  EXPECT_EQ(value, 100 + (group.rank() + group.size() - 1) % group.size());
}

TEST_P(Groups, OwnKernelsGetPeerPointersAcrossThreads) {
  auto groups = Group::threads(engine, 5, {.shared_bytes = 8});
  on_threads(engine, groups,
             [&](Group& group, Stream stream) { expect_to_hear_from_neighbour(engine, group, stream); });
}

TEST_P(Groups, OwnKernelsGetPeerPointersAcrossProcesses) {
  in_processes(2, [&](int rank, const AllGather& all_gather) {
    Group group(engine, rank, 2, all_gather, {.shared_bytes = 8});
    expect_to_hear_from_neighbour(engine, group, nullptr);
  });
}

// Round after round, each thread leaves a number with the next rank and takes what the previous one left.
constexpr const char* kPassAround = R"(
#include "shapejit/peers.cuh"
__global__ void pass(int* wrong, shapejit::Peers peers, int rounds) {
  const int i = (blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  for (int round = 0; round < rounds; ++round) {
    peers.shared<int>((peers.rank() + 1) % peers.size())[i] = round * 100 + peers.rank();
    const bool met = peers.barrier();
    const int heard = peers.shared<int>(peers.rank())[i];
    if (!peers.barrier() || !met) {
      *wrong = -1;
    } else if (heard != round * 100 + (peers.rank() + peers.size() - 1) % peers.size()) {
      *wrong = 1;
    }
  }
})";

struct Passing {
  Passing(Engine& engine, Stream on)
      : pass(engine.compile<void(int*, Peers, int)>({.source = kPassAround, .entry = "pass"})),
        wrong(engine, sizeof(int)),
        stream(on) {
    wrong.upload(std::array<std::byte, sizeof(int)>{}, stream);
  }

  int run(Group& group, unsigned blocks, int rounds) const {
    group.launch(pass, {.grid = blocks, .block = {2, 2}, .stream = stream}, wrong.data<int>(), group.peers(), rounds);
    int result = 0;
    wrong.download(std::as_writable_bytes(std::span(&result, 1)), stream);
    return result;
  }

  Kernel<void(int*, Peers, int)> pass;
  Buffer wrong;
  Stream stream;
};

TEST_P(Groups, OwnKernelsMeetAtBarriersEvenWithFewerThreadsThanRanks) {
  auto groups = Group::threads(engine, 5, {.shared_bytes = 4096});
  on_threads(engine, groups, [&](Group& group, Stream stream) {
    const Passing passing(engine, stream);
    EXPECT_EQ(passing.run(group, group.max_blocks(), on_gpu() ? 1000 : 5), 0);
    group.barrier(stream);
    EXPECT_EQ(passing.run(group, 1, 3), 0);
    EXPECT_THAT(error_of(ErrorKind::argument, [&] { passing.run(group, group.max_blocks() + 1, 1); }),
                HasSubstr("Group::max_blocks"));
  });
}

TEST_P(Groups, AnOwnKernelsBarrierTimesOutAndNamesTheProcess) {
  in_processes(2, [&](int rank, const AllGather& all_gather) {
    const Passing passing(engine, nullptr);
    Group group(engine, rank, 2, all_gather, {.shared_bytes = 4096, .timeout = Seconds(1)});
    EXPECT_EQ(passing.run(group, 1, rank == 0 ? 50 : 1), rank == 0 ? -1 : 0);
    wait_for_all(all_gather, 2);
    if (rank == 1) return;
    EXPECT_THAT(error_of(ErrorKind::peer, [&] { engine.check(); }), HasSubstr("rank 1 did not make a call within 1 s"));
  });
}

TEST_P(Groups, ThreadsOfOneDeviceCanUseNcclOnlyInTheEmulator) {
  if (on_gpu()) {
    EXPECT_THAT(error_of(ErrorKind::device, [&] { Group::threads(engine, 2, {.transport = Transport::nccl}); }),
                HasSubstr("Some ranks share a GPU"));
    return;
  }
  auto groups = Group::threads(engine, 3, {.timeout = Seconds(0.5), .transport = Transport::nccl});
  on_threads(engine, groups, [&](Group& group, Stream stream) {
    for (int call = 0; call < 20; ++call) call % 2 == 0 ? group.barrier(stream) : group.refuse(stream);
    group.check();
    if (group.rank() == 1) return;
    group.barrier(stream);
    EXPECT_THAT(error_of(ErrorKind::peer, [&] { group.check(); }),
                HasSubstr("rank 1 did not make a call within 0.5 s"));
  });
}

TEST_P(Groups, AThreadThatNeverCallsIsNamedAndTheGroupStaysFailed) {
  auto groups = Group::threads(engine, 2, {.timeout = Seconds(0.05)});
  EXPECT_THAT(error_of(ErrorKind::peer, [&] { groups[0].barrier(); }),
              HasSubstr("rank 1 did not make a call within 0.05 s"));
  EXPECT_THAT(error_of(ErrorKind::peer, [&] { groups[1].barrier(); }), HasSubstr("rank 1 did not make a call"));
  error_of(ErrorKind::peer, [&] { groups[0].check(); });
}

TEST_P(Groups, AMistakeOnOneRankIsAnErrorOnAll) {
  const auto errors_with = [&](const GroupOptions& second) {
    std::array<std::string, 2> errors;
    detail::run_as_ranks(2, Seconds(60), [&](int rank, const AllGather& all_gather) {
      errors.at(static_cast<std::size_t>(rank)) = error_of(
          ErrorKind::argument, [&] { Group(engine, rank, 2, all_gather, rank == 1 ? second : GroupOptions()); });
    });
    EXPECT_EQ(errors[0], errors[1]);
    return errors[0];
  };
  EXPECT_THAT(errors_with({.heap_bytes = 1 << 20}), HasSubstr("ranks 0 and 1 differ in heap_bytes"));
  EXPECT_THAT(errors_with({.heap_bytes = 10}), HasSubstr("on rank 1, heap_bytes is 10"));
  EXPECT_THAT(errors_with({.device = Device::cuda(99)}), AllOf(HasSubstr("on rank 1"), HasSubstr("cuda:99")));
  EXPECT_THAT(errors_with({.timeout = Seconds(-1)}), HasSubstr("timeout"));
}

TEST_P(Groups, WrongRanksAndCollectivesAreRefused) {
  const AllGather idle = [](auto, auto) {};
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { Group(engine, 2, 2, idle); }), HasSubstr("rank is 2"));
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { Group::threads(engine, 65); }), HasSubstr("from 1 to 64"));
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { Group(engine, 0, 2, idle); }),
              HasSubstr("entry 0 of the all-gather"));
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { std::ignore = Group::threads(engine, 1)[0].shared(0); }),
              HasSubstr("shared_bytes"));
}

TEST_P(Groups, NoDescriptorOutlivesAGroup) {
  const auto open_descriptors = [] { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); };
  Group::threads(engine, 3);
  const auto before = open_descriptors();
  for (int i = 0; i < 5; ++i) Group::threads(engine, 3);
  EXPECT_EQ(open_descriptors(), before);
}

}  // namespace
}  // namespace shapejit::testing
