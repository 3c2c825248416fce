// Exchanges end well however few of their blocks are resident, and however often they go round their slots.
#include "device/emulator/multiprocessor.hpp"
#include "groups/every_operator.hpp"

namespace shapejit::testing {
namespace {

using Progress = OnBoth;
SHAPEJIT_ON_BOTH(Progress);
using ProgressOnGpu = OnGpu;
using ProgressInTheEmulator = OnEmulator;

using NamedShapes = std::vector<std::pair<const char*, Shape>>;

// One rank's share of a call by name.
struct SharedCall {
  SharedCall(Engine& on, Group& among, Stream queue, const char* name, Shape keys, std::uint64_t seed)
      : engine(on), group(among), stream(queue), op(find_operator(name)), shape(std::move(keys)) {
    op.complete(shape, inputs, seed);
    operands.emplace(engine, shape, op.shard(shape, inputs, group.rank(), group.size()),
                     op.outputs(shape, group.rank(), group.size()), stream);
  }

  void operator()() const { op.call(engine, shape, operands->tensors(), &group, stream); }

  [[nodiscard]] bool is_right() {
    engine.check(stream);
    return op.verify(shape, inputs, operands->download(stream), group.rank(), group.size()).ok();
  }

  Engine& engine;
  Group& group;
  Stream stream;
  const Operator& op;
  Shape shape;
  Arrays inputs;
  std::optional<cli::Operands> operands;
};

TEST_F(ProgressInTheEmulator, OneResidentBlockIsEnough) {
  const std::shared_ptr<void> restore(
      nullptr, [](void*) { detail::emulated::free_multiprocessors = detail::emulated::kMultiprocessors; });
  detail::emulated::free_multiprocessors = 1;
  // Messages of several parts that fit a slot, and then ones that go round it.
  for (const GroupOptions& options : {GroupOptions(), small_slots(3)}) {
    auto groups = Group::threads(engine, 3, options);
    on_threads(engine, groups, [&](Group& group, Stream stream) {
      EXPECT_TRUE(LinearTrial(engine, {3, 70, 32, 56}, 1, {}, &group, stream).runs_right());
      EXPECT_TRUE(runs_right(engine, group, stream, "all_gather", {{"R", "3"}, {"B", "90"}, {"H", "33"}}));
      EXPECT_TRUE(mask_trial(engine, group, stream).suppresses_right());
    });
  }
}

// Each block of `hold` has a multiprocessor to itself until it is told to go, or gives up.
constexpr const char* kHolding = R"(
  #include "shapejit/common/order.cuh"
  using namespace shapejit;
  enum { kHeld, kReleased, kGaveUp };
  __device__ bool reaches(const u64* count, u64 wanted) {
    for (const u64 start = nanoseconds(); load_relaxed(count) < wanted;)
      if (nanoseconds() - start > 20'000'000'000) return false;
    return true;
  }
  __global__ void hold(u64* counts) {
    add_relaxed(counts + kHeld, 1);
    if (!reaches(counts + kReleased, 1)) add_relaxed(counts + kGaveUp, 1);
  }
  __global__ void await_holders(u64* counts, u64 blocks) {
    if (!reaches(counts + kHeld, blocks)) add_relaxed(counts + kGaveUp, 1);
  }
  __global__ void release(u64* counts) { add_relaxed(counts + kReleased, 1); })";

// Processes take turns on the GPU, so each has all its multiprocessors, as on a GPU of its own.
TEST_F(ProgressOnGpu, ExchangesFinishBesideAKernelThatHoldsAllMultiprocessorsButOne) {
  in_processes(2, [&](int rank, const AllGather& all_gather) {
    using Counts = std::array<std::uint64_t, 3>;
    const auto hold = engine.compile<void(void*)>({.source = kHolding, .entry = "hold"});
    const auto await_holders =
        engine.compile<void(void*, std::uint64_t)>({.source = kHolding, .entry = "await_holders"});
    const auto release = engine.compile<void(void*)>({.source = kHolding, .entry = "release"});
    const DeviceInfo device = engine.device_info();
    const auto holders = static_cast<unsigned>(device.multiprocessors - 1);
    const OwnedStream stream(engine), beside(engine);
    const Buffer counts(engine, sizeof(Counts));
    Group group(engine, rank, 2, all_gather, {.heap_bytes = 4 << 20, .transport = Transport::ipc});

    for (const auto& [name, shape] :
         NamedShapes{{"gather_linear", {{"R", "2"}, {"B", "8"}, {"H", "2048"}, {"K", "1024"}}},
                     {"all_gather", {{"R", "2"}, {"B", "512"}, {"H", "2048"}}},
                     {"suppress_masks", {{"N", "12"}}},
                     {"hyena_conv", {{"D", "1024"}, {"L", "64"}, {"K", "7"}}},
                     {"hyena_conv", {{"D", "512"}, {"L", "2048"}, {"dtype", "f32"}}},
                     {"hyena_conv_backward", {{"D", "64"}, {"L", "1024"}}},
                     {"hyena_mixer", {{"D", "1024"}, {"L", "64"}, {"K", "16"}, {"modal", "true"}}}}) {
      SharedCall loading(engine, group, stream, name, shape, 1), call(engine, group, stream, name, shape, 2);
      loading();
      Counts seen{};
      counts.upload(std::as_bytes(std::span(seen)), stream);
      wait_for_all(all_gather, 2);
      hold({.grid = holders, .shared_bytes = device.shared_bytes_per_block, .stream = beside}, counts.data());
      await_holders({.stream = stream}, counts.data(), holders);
      call();
      release({.stream = stream}, counts.data());
      counts.download(std::as_writable_bytes(std::span(seen)), beside);
      EXPECT_EQ(seen, (Counts{holders, 1, 0})) << name;
      EXPECT_TRUE(call.is_right()) << name;
    }
  });
}

// The smallest slots take a part at a time, and the others two, four, or as many as there are flags.
TEST_P(Progress, MessagesOfManyLapsArriveWhateverTheSlots) {
  for (const std::size_t slot : {256U, 512U, 4096U, 2U << 20}) {
    if (slot > 4096 && !on_gpu()) continue;
    auto groups = Group::threads(engine, 3, {.heap_bytes = 6 * slot});
    on_threads(engine, groups, [&](Group& group, Stream stream) {
      const std::string rows = std::to_string(slot / 40);
      for (const auto& [name, shape] : NamedShapes{{"all_gather", {{"R", "3"}, {"B", rows}, {"H", "33"}}},
                                                   {"reduce_scatter", {{"R", "3"}, {"B", rows}, {"W", "96"}}}}) {
        SharedCall first(engine, group, stream, name, shape, 1), second(engine, group, stream, name, shape, 2);
        for (int round = 0; round < (on_gpu() ? 50 : 1); ++round) {
          first();
          second();
        }
        EXPECT_TRUE(first.is_right() && second.is_right()) << name << " with slots of " << slot;
      }
    });
  }
}

TEST_P(Progress, ARankThatNeverComesToALongMessageIsTheOneBlamed) {
  const Shape shape{{"R", "3"}, {"B", "400"}, {"H", "33"}};
  auto patient = Group::threads(engine, 3);
  on_threads(engine, patient,
             [&](Group& group, Stream stream) { EXPECT_TRUE(runs_right(engine, group, stream, "all_gather", shape)); });
  auto groups = Group::threads(engine, 3, {.heap_bytes = small_slots(3).heap_bytes, .timeout = Seconds(0.5)});
  const std::array streams{OwnedStream(engine), OwnedStream(engine)};
  std::array calls{SharedCall(engine, groups[0], streams[0], "all_gather", shape, 1),
                   SharedCall(engine, groups[1], streams[1], "all_gather", shape, 1)};
  // Replays do not meet on the host, which would find the rank missing before any kernel did.
  const std::array graphs{streams[0].capture(std::ref(calls[0])), streams[1].capture(std::ref(calls[1]))};
  on_threads(engine, groups, [&](Group& group, Stream /*stream*/) {
    const auto rank = static_cast<std::size_t>(group.rank());
    if (rank == 2) return;
    graphs[rank](streams[rank]);
    EXPECT_TRUE(all_nan(calls[rank].operands->download(streams[rank]).at("out")));
    EXPECT_THAT(error_of(ErrorKind::peer, [&] { group.check(); }), HasSubstr("rank 2 did not make a call"));
  });
}

}  // namespace
}  // namespace shapejit::testing
