
#include "support/ranks.hpp"

#include "engine/engine_state.hpp"
#include "ops/masks/trial.hpp"

namespace shapejit::testing {
namespace {

std::int64_t total_of(const Counts& counts) { return std::accumulate(counts.begin(), counts.end(), std::int64_t{0}); }

// About a third are zero.
Counts random_counts(std::uint64_t seed, int ranks) {
  std::mt19937_64 random(seed);
  Counts counts(static_cast<std::size_t>(ranks));
  for (std::int64_t& count : counts) count = random() % 3 == 0 ? 0 : static_cast<std::int64_t>(random() % 9);
  return counts;
}

struct MaskRanks : OnBoth {
  using Body = std::function<void(MaskTrial&, int rank)>;
  using MakeTrial = std::function<MaskTrial(Group&, Stream)>;

  void each_rank(std::vector<Group>& groups, const MakeTrial& make, const Body& body) {
    on_threads(engine, groups, [&](Group& group, Stream stream) {
      MaskTrial trial = make(group, stream);
      body(trial, group.rank());
    });
  }

  void each_rank(std::vector<Group>& groups, const Scene& scene, const Counts& counts, const Body& body) {
    each_rank(
        groups,
        [&](Group& group, Stream stream) {
          return MaskTrial(engine, scene, {.group = &group, .stream = stream, .counts = counts});
        },
        body);
  }

  static void suppresses(MaskTrial& trial, int rank) { EXPECT_TRUE(trial.suppresses_right()) << "rank " << rank; }
  static void gathers(MaskTrial& trial, int rank) { EXPECT_TRUE(trial.gathers_right()) << "rank " << rank; }
};
SHAPEJIT_ON_BOTH(MaskRanks);

TEST_P(MaskRanks, UnevenCountsMayChangeWithEveryCall) {
  for (int ranks = 1; ranks <= 8; ++ranks) {
    if (!on_gpu() && ranks > 3 && ranks < 8) continue;
    auto groups = Group::threads(engine, ranks, {.heap_bytes = 1 << 20});
    for (std::uint64_t call = 0; call < 5; ++call) {
      const Counts counts = call == 2 ? Counts(groups.size(), 0) : random_counts(call, ranks);
      each_rank(groups, random_scene(call, total_of(counts), kSmallMask), counts, call == 3 ? gathers : suppresses);
    }
  }
}

void expect_masks_right_in_processes(Engine& engine, int ranks) {
  in_processes(ranks, [&](int rank, const AllGather& all_gather) {
    Group group(engine, rank, ranks, all_gather, {.heap_bytes = 1 << 20});
    for (std::uint64_t call = 0; call < 4; ++call) {
      const Counts counts = random_counts(call, ranks);
      const Scene scene = random_scene(call, total_of(counts), kSmallMask);
      EXPECT_TRUE(MaskTrial(engine, scene, {.group = &group, .counts = counts}).suppresses_right());
    }
  });
}

TEST_P(MaskRanks, TwoProcessesExchangeThroughIpc) { expect_masks_right_in_processes(engine, 2); }

using MaskProcesses = OnGpu;

TEST_F(MaskProcesses, OneFiveAndEightExchangeThroughIpc) {
  for (const int ranks : {1, 5, 8}) expect_masks_right_in_processes(engine, ranks);
}

TEST_P(MaskRanks, ObjectsPastRankSixteenHaveAnOwner) {
  auto groups = Group::threads(engine, 18, {.heap_bytes = 1 << 20});
  Counts counts = random_counts(1, 18);
  counts[16] = 2;
  counts[17] = 3;
  each_rank(groups, random_scene(1, total_of(counts), kSmallMask), counts, suppresses);
}

TEST_P(MaskRanks, CallsLargerThanTheHeapGoInPiecesWhateverEachRanksLayout) {
  // Slots of 256 bytes cut the scores, and the masks in the middle of a row.
  auto groups = Group::threads(engine, 3, {.heap_bytes = 6 * 256});
  const Counts counts{70, 0, 3};
  const std::array views{View::contiguous, View::reversed, View::transposed};
  for (const DType dtype : {DType::bf16, DType::f32}) {
    const Scene scene = random_scene(4, total_of(counts), kSmallMask, dtype);
    each_rank(
        groups,
        [&](Group& group, Stream stream) {
          const View view = views.at(static_cast<std::size_t>(group.rank() + (dtype == DType::f32 ? 0 : 1)) % 3);
          return MaskTrial(engine, scene, {view, view, &group, stream, counts});
        },
        suppresses);
  }
}

TEST_P(MaskRanks, ManyObjectsAndMessagesOfManyPartsArrive) {
  auto groups = Group::threads(engine, 2, {.heap_bytes = 4 * 40000});
  each_rank(groups, random_scene(2, 330, kSmallMask), {40, 290}, suppresses);
}

TEST_P(MaskRanks, MasksMayAlreadyBeInTheirRowsOfTheOutput) {
  auto groups = Group::threads(engine, 2, {.heap_bytes = 4 * 512});
  const Counts counts{5, 5};
  each_rank(groups, random_scene(2, 10, kSmallMask), counts, [&](MaskTrial& trial, int rank) {
    Array start(DType::f32, trial.scene.masks.sizes());
    const Array own = trial.own(trial.scene.masks);
    const std::ptrdiff_t offset = rank * std::ssize(own.bytes());
    std::ranges::copy(own.bytes(), start.bytes().begin() + offset);
    trial.out.write(start);
    GatherMasks call = trial.gather_arguments();
    call.masks = Tensor(static_cast<char*>(call.out.data()) + offset, DType::f32, own.sizes(), call.out.device());
    call.scores = call.out_scores = std::nullopt;
    gather_masks(engine, call, trial.setting.stream);
    EXPECT_TRUE(identical("out", trial.out.read(), trial.scene.masks));
  });
}

TEST_P(MaskRanks, AFastRankDoesNotOverwriteWhatASlowOneStillReads) {
  constexpr std::uint64_t kCalls = 12;
  auto groups = Group::threads(engine, 3, {.heap_bytes = 1 << 20});
  on_threads(engine, groups, [&](Group& group, Stream stream) {
    // Rank 0 has nothing to send, and rank 2 writes slowly. No rank waits for its results until the end.
    std::vector<MaskTrial> trials;
    for (std::uint64_t call = 0; call < kCalls; ++call) {
      const Counts counts{0, static_cast<std::int64_t>(call), 9};
      const View outputs = group.rank() == 2 ? View::transposed : View::contiguous;
      trials.emplace_back(engine, random_scene(call, total_of(counts), kSmallMask),
                          MaskSetting{View::contiguous, outputs, &group, stream, counts});
    }
    for (const MaskTrial& trial : trials) suppress_masks(engine, trial.arguments(), stream);
    for (const MaskTrial& trial : trials) EXPECT_TRUE(trial.is_right());
  });
}

TEST_P(MaskRanks, EachMaskCrossesOnceInItsOwnType) {
  auto groups = Group::threads(engine, 3, {.heap_bytes = 1 << 16});
  const Counts counts{8, 0, 4};
  Scene scene = random_scene(0, 12, kSmallMask, DType::bf16);
  // A new heap holds zeros, and these have no zero byte.
  for (Array* array : {&scene.masks, &scene.scores}) std::ranges::fill(array->bytes(), std::byte{0x3f});
  each_rank(groups, scene, counts, suppresses);

  const detail::GroupRank& receiver = groups[1].state();
  std::vector<char> slots(6 * receiver.peers().slot_bytes);
  receiver.context().copy(slots.data(), receiver.peers().heap[1] + 1, slots.size(), nullptr);
  EXPECT_EQ(std::ssize(slots) - std::ranges::count(slots, 0), 12 * (60 * 2 + 4));

  const Shape shape{{"N", "64"}, {"dtype", "bf16"}};
  EXPECT_EQ(find_operator("suppress_masks").explain(shape, 8, "sm_90").at(0).bytes_to_peers,
            7 * 8 * (288 * 288 * 2 + 4));
}

TEST_P(MaskRanks, RanksThatDisagreeAllFailAndGetNaNs) {
  struct Call {
    Counts counts;
    Dims mask;
    DType dtype;
  };
  // Each has the total, and the longest payload, of the first.
  const Call usual{{4, 2, 1}, kSmallMask, DType::bf16};
  for (const Call& odd : {Call{{4, 1, 2}, kSmallMask, DType::bf16}, Call{{4, 2, 1}, {10, 6}, DType::bf16},
                          Call{{4, 2, 1}, kSmallMask, DType::f16}}) {
    auto groups = Group::threads(engine, 3, {.heap_bytes = 6 * 256});
    each_rank(
        groups,
        [&](Group& group, Stream stream) {
          const Call& call = group.rank() == 0 ? odd : usual;
          return MaskTrial(engine, random_scene(0, 7, call.mask, call.dtype),
                           {.group = &group, .stream = stream, .counts = call.counts});
        },
        [&](MaskTrial& trial, int) {
          trial.out.write(Array(DType::f32, trial.scene.masks.sizes()));
          trial.out_scores.write(Array(DType::f32, {7}));
          suppress_masks(engine, trial.arguments(), trial.setting.stream);
          EXPECT_THAT(error_of(ErrorKind::peer, [&] { engine.check(trial.setting.stream); }),
                      HasSubstr("made different calls"));
          for (const Array& result : {trial.out.read(), trial.out_scores.read()}) {
            for (std::int64_t i = 0; i < result.elements(); ++i) ASSERT_TRUE(std::isnan(result.get(i))) << i;
          }
        });
  }
}

TEST_P(MaskRanks, CountsThatDoNotFitOneRanksMasksFailThemAll) {
  auto groups = Group::threads(engine, 2, {.heap_bytes = 1 << 16});
  const Scene scene = random_scene(0, 5, kSmallMask);
  // If all refuse, the group goes on.
  each_rank(groups, scene, {2, 3}, [&](MaskTrial& trial, int) {
    SuppressMasks call = trial.arguments();
    call.num_obj_per_gpu.reset();
    EXPECT_THAT(error_of(ErrorKind::argument, [&] { suppress_masks(engine, call, trial.setting.stream); }),
                HasSubstr("num_obj_per_gpu is missing"));
    EXPECT_TRUE(trial.suppresses_right());
  });
  each_rank(groups, scene, {2, 3}, [&](MaskTrial& trial, int rank) {
    trial.setting.counts = {2, 2 + 1 - rank};
    const std::string message =
        error_of(rank == 1 ? ErrorKind::argument : ErrorKind::peer, [&] { (void)trial.suppresses_right(); });
    EXPECT_THAT(message,
                HasSubstr(rank == 1 ? "num_obj_per_gpu[1] gives this rank 2 objects" : "refused its arguments"));
  });
}

}  // namespace
}  // namespace shapejit::testing
