#include "support/ranks.hpp"

#include "engine/engine_state.hpp"
#include "ops/hyena_conv/trial.hpp"
#include "support/listed.hpp"

namespace shapejit::testing {
namespace {

struct HyenaRanks : OnBoth {
  void expect_right(Engine& on, std::vector<Group>& groups, const Convolution& shape,
                    const std::vector<View>& views = {View::contiguous}) {
    const Signals signals(shape, 1);
    const Array expected = signals.expected();
    on_threads(on, groups, [&](Group& group, Stream stream) {
      const View view = views[static_cast<std::size_t>(group.rank()) % views.size()];
      EXPECT_TRUE(ConvolutionTrial(on, signals, {view, view, view, &group, stream}).gives(expected));
    });
  }

  void each_rank(std::vector<Group>& groups, const std::function<Convolution(int rank)>& shape,
                 const std::function<void(ConvolutionTrial&)>& body) {
    on_threads(engine, groups, [&](Group& group, Stream stream) {
      ConvolutionTrial trial(engine, Signals(shape(group.rank()), 1), {.group = &group, .stream = stream});
      body(trial);
    });
  }
};
SHAPEJIT_ON_BOTH(HyenaRanks);

// Neither 10 channels nor 5 filters divide evenly, and of 8 ranks the last three have no channels to convolve.
std::vector<Convolution> uneven_cases() {
  std::vector<Convolution> cases;
  for (const bool zigzag : {true, false}) {
    for (const std::int64_t taps : {7, 40, 960})
      cases.push_back({.batch = 2, .channels = 10, .groups = 5, .length = 960, .taps = taps, .zigzag = zigzag});
  }
  return cases;
}

TEST_P(HyenaRanks, AnyNumberOfRanksGivesTheWholeSequencesResult) {
  for (const int ranks : on_gpu() ? std::vector{1, 2, 3, 4, 8} : std::vector{2, 3, 8}) {
    auto groups = Group::threads(engine, ranks, {.heap_bytes = 1 << 20});
    for (const Convolution& shape : uneven_cases()) expect_right(engine, groups, shape);
  }
}

void expect_right_in_processes(Engine& engine, int ranks) {
  in_processes(ranks, [&](int rank, const AllGather& all_gather) {
    Group group(engine, rank, ranks, all_gather, {.heap_bytes = 1 << 20});
    for (const Convolution& shape : uneven_cases()) EXPECT_TRUE(convolves_right(engine, shape, {.group = &group}));
    EXPECT_TRUE(convolves_right(engine, {.channels = 48, .groups = 24, .length = 960, .taps = 40, .sharded = true},
                                {.group = &group}));
  });
}

TEST_P(HyenaRanks, TwoProcessesExchangeThroughIpc) { expect_right_in_processes(engine, 2); }

using HyenaProcesses = OnGpu;

TEST_F(HyenaProcesses, ThreeFourAndEightExchangeThroughIpc) {
  for (const int ranks : {3, 4, 8}) expect_right_in_processes(engine, ranks);
}

TEST_P(HyenaRanks, AFilterMayReachAsFarAsAChunkAndFurther) {
  auto groups = Group::threads(engine, 3, {.heap_bytes = 1 << 20});
  for (const std::int64_t taps : {0, 1, 41, 42, 100, 500})
    expect_right(engine, groups, {.channels = 10, .length = 240, .taps = taps});
  expect_right(engine, groups, {.channels = 10, .length = 9, .taps = 7, .zigzag = false});
  expect_right(engine, groups, {.channels = 10, .length = 0, .taps = 7});
}

// A tile of the trade holds many chunks, or ends within one. Chunks of 5, 66 and 257 samples end within a quad.
TEST_P(HyenaRanks, TradedTilesRunOnFromOneChunkIntoTheNext) {
  auto groups = Group::threads(engine, 3, {.heap_bytes = 6 * 4096});
  for (const std::int64_t chunk : {5, 66, 68, 257}) {
    for (const bool zigzag : {true, false}) {
      const std::int64_t length = chunk * (zigzag ? 6 : 3);
      expect_right(engine, groups, {.batch = 7, .channels = 14, .length = length, .taps = length, .zigzag = zigzag});
    }
  }
}

// Each way to sum, in one segment and in several, after halos and after a trade.
TEST_P(HyenaRanks, SegmentsFollowHistoryAndTakeWholeSequencesInPlace) {
  Engine segments = engine_with_plan("segments");
  auto groups = Group::threads(segments, 2, {.heap_bytes = 1 << 20});
  for (const auto& [chunk, taps] : {std::pair{3, 4}, {129, 1}, {601, 7}, {70, 71}, {801, 200}, {5, 20}, {191, 764}}) {
    for (const std::int64_t groups_of_channels : {2, 6})
      expect_right(segments, groups,
                   {.batch = 2, .channels = 48, .groups = groups_of_channels, .length = 4 * chunk, .taps = taps});
  }
  expect_right(segments, groups, {.channels = 10, .groups = 5, .length = 4 * 201, .taps = 99});
  expect_right(segments, groups, {.channels = 10, .groups = 5, .length = 4 * 99, .taps = 201});
  EXPECT_EQ(served_by(segments, "segments"), std::ssize(segments.plans()));
}

TEST_P(HyenaRanks, TheHeadOfAWrappedSequenceIsMadeAgainBeforeItReturns) {
  auto groups = Group::threads(engine, 2, {.heap_bytes = 1 << 20});
  expect_right(engine, groups, {.batch = 2, .channels = 6, .length = 1044, .taps = 1044});
}

TEST_P(HyenaRanks, EachLongChannelMeetsTheBound) {
  auto groups = Group::threads(engine, 2, {.heap_bytes = 1 << 20});
  expect_right(engine, groups, {.channels = 3, .groups = 1, .length = 20000, .taps = 20000});
}

TEST_P(HyenaRanks, ProductsBeyondTheRangeOfF16Cross) {
  auto groups = Group::threads(engine, 2, {.heap_bytes = 1 << 20});
  for (const auto& [length, taps] : {std::pair{1024, 40}, {1200, 60}, {1200, 1200}}) {
    const Signals signals = overflowing({.length = length, .taps = taps, .dtype = DType::f16});
    const Array expected = signals.expected();
    on_threads(engine, groups, [&](Group& group, Stream stream) {
      EXPECT_TRUE(ConvolutionTrial(engine, signals, {.group = &group, .stream = stream}).gives(expected));
    });
  }
}

TEST_P(HyenaRanks, RanksMayDifferInLayoutAndInWhoseTransformsTheyUse) {
  Engine cufft = engine_with_plan("cufft");
  auto groups = Group::threads(engine, 2, {.heap_bytes = 1 << 20});
  const Signals signals({.channels = 8, .length = 960, .taps = 960}, 1);
  const Array expected = signals.expected();
  on_threads(engine, groups, [&](Group& group, Stream stream) {
    const View view = group.rank() == 0 ? View::contiguous : View::transposed;
    EXPECT_TRUE(ConvolutionTrial(group.rank() == 0 ? cufft : engine, signals,
                                 {.inputs = view, .group = &group, .stream = stream})
                    .gives(expected));
  });
}

TEST_P(HyenaRanks, EachRankMayHoldOnlyItsShareOfTheFilters) {
  auto groups = Group::threads(engine, 3, {.heap_bytes = 6 * 2048});
  for (const std::int64_t taps : {40, 960}) {
    for (const bool flip : {false, true})
      expect_right(
          engine, groups,
          {.channels = 90, .groups = 45, .length = 240, .taps = taps, .bias = !flip, .flip = flip, .sharded = true});
  }
}

TEST_P(HyenaRanks, CallsLargerThanTheHeapGoInPiecesWhateverEachRanksLayout) {
  auto groups = Group::threads(engine, 3, {.heap_bytes = 6 * (4096 + 256)});
  for (const std::int64_t taps : {60, 400}) {
    expect_right(engine, groups, {.batch = 2, .channels = 24, .length = 360, .taps = taps, .dtype = DType::f32},
                 {View::contiguous, View::reversed, View::transposed});
  }
}

TEST_P(HyenaRanks, MessagesOfManyPartsArrive) {
  auto groups = Group::threads(engine, 2, {.heap_bytes = 1 << 21});
  for (const std::int64_t taps : {60, 300}) expect_right(engine, groups, {.channels = 82, .length = 400, .taps = taps});
}

TEST_P(HyenaRanks, GenericPlansExchangeAsTheExactOnesDo) {
  Engine generic = engine_with_plan("generic");
  auto groups = Group::threads(engine, 2, {.heap_bytes = 1 << 20});
  for (const Convolution& shape : uneven_cases()) {
    const Signals signals(shape, 1);
    const Array expected = signals.expected();
    on_threads(engine, groups, [&](Group& group, Stream stream) {
      EXPECT_TRUE(ConvolutionTrial(group.rank() == 0 ? generic : engine, signals, {.group = &group, .stream = stream})
                      .gives(expected));
    });
  }
}

TEST_P(HyenaRanks, NoMoreCrossesThanExplainSays) {
  for (const std::int64_t taps : {7, 960}) {
    auto groups = Group::threads(engine, 3, {.heap_bytes = 1 << 18});
    // A new heap holds zeros, and no sample that crosses is zero.
    expect_right(engine, groups, {.channels = 12, .length = 960, .taps = taps});
    const detail::GroupRank& middle = groups[1].state();
    const std::size_t slot = middle.peers().slot_bytes / 2;
    std::vector<std::uint16_t> slots(6 * slot);
    middle.context().copy(slots.data(), middle.peers().heap[1] + 1, 2 * slots.size(), nullptr);
    std::int64_t bytes = 0;
    for (std::size_t i = 0; i < slots.size(); ++i) bytes += i / slot % 3 != 1 && slots[i] != 0 ? 2 : 0;

    const Shape shape{{"D", "12"}, {"G", "2"}, {"L", "960"}, {"K", std::to_string(taps)}};
    EXPECT_EQ(bytes, find_operator("hyena_conv").explain(shape, 3, "sm_90").at(0).bytes_to_peers);
    EXPECT_EQ(bytes, taps == 7 ? 2 * 12 * 6 * 2 : 2 * (12 * 320 * 2) * 2 / 3);
  }
}

TEST_P(HyenaRanks, RanksThatDisagreeAllFailAtOnceAndGetNaNs) {
  const auto start = std::chrono::steady_clock::now();
  // In tiles, in segments and by transforms.
  for (const auto& [length, taps] : {std::pair{960, 40}, {1048, 40}, {960, 960}}) {
    const Convolution usual{.channels = 10, .groups = 5, .length = length, .taps = taps};
    std::array odd{usual, usual, usual};
    odd[0].groups = 2;
    odd[1].zigzag = false;
    odd[2].taps = 1000 - taps;
    for (const Convolution& other : odd) {
      auto groups = Group::threads(engine, 2, {.heap_bytes = 4 * 4096});
      each_rank(
          groups, [&](int rank) { return rank == 0 ? other : usual; },
          [&](ConvolutionTrial& trial) {
            trial.out.write(Array(DType::bf16, trial.out.tensor().sizes()));
            bool queued = false;
            const std::string message = error_of(ErrorKind::peer, [&] {
              hyena_conv(engine, trial.arguments(), trial.setting.stream);
              queued = true;
              engine.check(trial.setting.stream);
            });
            EXPECT_THAT(message, HasSubstr("made different calls"));
            const Array out = trial.out.read();
            for (std::int64_t i = 0; i < out.elements() && queued; ++i) ASSERT_TRUE(std::isnan(out.get(i))) << i;
          });
    }
  }
  EXPECT_LT(std::chrono::steady_clock::now() - start, engine.options().timeout.value())
      << "though one rank has more pieces to send";
}

TEST_P(HyenaRanks, WhatCannotBeSplitIsRefusedAndTheGroupGoesOn) {
  auto groups = Group::threads(engine, 2, {.heap_bytes = 1 << 20});
  const Convolution shape{.channels = 10, .groups = 5, .length = 962, .taps = 7, .zigzag = false};
  each_rank(
      groups, [&](int) { return shape; },
      [&](ConvolutionTrial& trial) {
        const auto refusal = [&](bool HyenaConv::* option) {
          HyenaConv call = trial.arguments();
          call.*option = true;
          return error_of(ErrorKind::argument, [&] { hyena_conv(engine, call, trial.setting.stream); });
        };
        EXPECT_THAT(refusal(&HyenaConv::zigzag),
                    HasSubstr("x1 is [1, 10, 481], but in zigzag a rank holds two equal chunks"));
        EXPECT_THAT(refusal(&HyenaConv::sharded_filter),
                    HasSubstr("num_groups must be a multiple of the 2 ranks, but is 5"));
        EXPECT_TRUE(trial.gives(Signals(shape, 1).expected()));
      });

  auto cramped = Group::threads(engine, 2, {.heap_bytes = 4 * 1024});
  each_rank(
      cramped, [&](int) { return uneven_cases().back(); },
      [&](ConvolutionTrial& trial) {
        EXPECT_THAT(error_of(ErrorKind::argument, [&] { hyena_conv(engine, trial.arguments(), trial.setting.stream); }),
                    HasSubstr("heap_bytes of at least 8192"));
      });
}

}  // namespace
}  // namespace shapejit::testing
