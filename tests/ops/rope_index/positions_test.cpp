#include "engine/bound_plan.hpp"
#include "engine/engine_state.hpp"
#include "ops/rope_index/operator.hpp"
#include "ops/rope_index/prompt.hpp"

namespace shapejit::testing {
namespace {

using ::testing::ElementsAre;

using RopePositions = OnEveryRopePlan;
SHAPEJIT_ON_BOTH(RopePositions);

// Position [t, y, x] of one token of a batch of one row.
Longs position_at(const RopeTrial& trial, std::size_t column) {
  const Longs all = longs_of(trial.positions.read());
  return {all.at(column), all.at(all.size() / 3 + column), all.at(all.size() / 3 * 2 + column)};
}

TEST_P(RopePositions, AWorkedExampleHasItsValues) {
  const RopeTrial trial(engine, Prompts(14).pad(1).text(1).image(1, 2).video(3, 2, 1, 0.75F).text(1).end_row());
  ASSERT_TRUE(trial.runs_right());
  EXPECT_EQ(longs_of(trial.positions.read()), (Longs{1, 0, 1, 2, 2, 4, 5, 5, 6, 6, 8, 8, 9, 1,  //
                                                     1, 0, 1, 2, 2, 4, 5, 6, 5, 6, 5, 6, 9, 1,  //
                                                     1, 0, 1, 2, 3, 4, 5, 5, 5, 5, 5, 5, 9, 1}));
  EXPECT_THAT(longs_of(trial.deltas.read()), ElementsAre(-4));
}

TEST_P(RopePositions, RandomBatchesWithPaddingHolesAndStraysAreExact) {
  for (std::uint64_t seed = 0; seed < (on_gpu() ? 40 : 4); ++seed) {
    for (const std::int64_t length : {1, 2, 31, 32, 33, 64, 200, 1023, 1025, 4096, 5000}) {
      const std::int64_t rows = length > 4000 ? 1 + static_cast<std::int64_t>(seed % 2) : 3;
      expect_right(random_prompts(rows, length, seed % 2 == 0 ? 12 : 4, seed));
    }
  }
}

TEST_P(RopePositions, ABlockMayBeginOrEndAtAnyEdgeOfAWordOrTile) {
  Prompts prompts(2200);
  for (const std::int64_t before : {30, 31, 32, 1010, 1011, 1012, 1022, 1023, 1024})
    prompts.text(before).image(3, 4).video(2, 16, 32).text(5).end_row();
  prompts.text(2200 - 13).image(3, 4).end_row();
  prompts.text(2199).text(1, kStart).end_row().text(3, kImage).end_row();
  expect_right(prompts);
}

TEST_P(RopePositions, ABlockThatBeginsATileCountsForTheRowsLaterInThatTile) {
  expect_right(Prompts(1050).text(1023).image(2, 3).end_row().image(4, 5).text(1020).end_row().image(1, 2).end_row());
}

TEST_P(RopePositions, WholeTilesOfPaddingMayFollowAStartTokenOrSplitABlock) {
  for (const std::ptrdiff_t at : {3, 6}) {
    Prompts prompts = Prompts(4000).text(2).image(2, 3).text(2).end_row();
    for (Longs* values :
         {&prompts.ids, &prompts.mask, &prompts.positions[0], &prompts.positions[1], &prompts.positions[2]})
      std::rotate(values->begin() + at, values->begin() + 11, values->end());
    expect_right(prompts);
  }
}

TEST_P(RopePositions, EveryMergedWidthUpTo256IsExact) {
  Prompts prompts(66000);
  for (std::int64_t width = 1; width <= 256; ++width) prompts.image(2, width);
  prompts.length = std::ssize(prompts.ids);
  EXPECT_TRUE(RopeTrial(engine, prompts.end_row()).runs_right());
  if (!on_gpu()) return;
  for (std::int64_t width = 1; width <= 256; ++width)
    EXPECT_TRUE(RopeTrial(engine, Prompts(45 * width + 1).video(5, 9, width, 0.3F).end_row()).runs_right());
}

// Dividing through a reciprocal in f32 gets 41 / 41 and 121 / 121 wrong.
TEST_P(RopePositions, LinesAndFramesAreFoundByExactDivision) {
  const RopeTrial wide(engine, Prompts(83).image(2, 41).end_row());
  ASSERT_TRUE(wide.runs_right());
  EXPECT_THAT(position_at(wide, 1 + 41), ElementsAre(1, 2, 1));
  for (const std::int64_t side : {11, 22}) {
    const RopeTrial frames(engine, Prompts(1 + 3 * side * side).video(3, side, side).end_row());
    ASSERT_TRUE(frames.runs_right());
    EXPECT_THAT(position_at(frames, static_cast<std::size_t>(1 + side * side)), ElementsAre(3, 1, 1));
  }
}

TEST_P(RopePositions, LeftPaddingTakesNoPositions) {
  const RopeTrial trial(engine, Prompts(12).pad(5).text(1).image(2, 2).text(1).end_row());
  ASSERT_TRUE(trial.runs_right());
  EXPECT_THAT(position_at(trial, 5), ElementsAre(0, 0, 0));
  EXPECT_THAT(position_at(trial, 11), ElementsAre(4, 4, 4));
}

TEST_P(RopePositions, PaddingStaysOutOfANearlyEmptyTextRowsDelta) {
  RopeTrial trial(engine, Prompts(8).text(1).end_row().end_row());
  trial.call.image_grid_thw = trial.call.video_grid_thw = std::nullopt;
  ASSERT_TRUE(trial.runs_right());
  EXPECT_THAT(longs_of(trial.deltas.read()), ElementsAre(-7, -8));
}

TEST_P(RopePositions, ARowMayHaveThousandsOfBlocks) {
  for (const std::int64_t blocks : {65, 126, 127, 168, 169, 3000}) {
    Prompts prompts(5 * blocks + 1);
    for (std::int64_t i = 0; i < blocks; ++i) i % 3 == 0 ? prompts.video(2, 1, 2, 0.5F) : prompts.image(2, 2);
    expect_right(prompts.text(1).end_row());
    EXPECT_EQ(prompts.positions[0].back(), 3 * blocks);
  }
}

TEST_P(RopePositions, ABatchMayHaveThousandsOfRows) {
  expect_right(on_gpu() ? random_prompts(5000, 150, 5) : random_prompts(1100, 9, 2));
}

TEST_P(RopePositions, WithoutGridsEveryTokenIsText) {
  for_each_plan([&](Engine& on) {
    RopeTrial trial(on, Prompts(70).pad(3).text(1, kStart).text(40, kImage).end_row().text(70, 0).end_row());
    trial.call.image_grid_thw = trial.call.video_grid_thw = std::nullopt;
    EXPECT_TRUE(trial.runs_right());
  });
}

TEST_P(RopePositions, MissingSecondsAreOneAndSpareGridsAreIgnored) {
  Prompts prompts = Prompts(60).video(4, 2, 2, 2.5F).video(5, 1, 2).image(2, 2).text(2).end_row();
  prompts.seconds.pop_back();
  prompts.images.insert(prompts.images.end(), {0, -3, 7, std::int64_t{1} << 62, 2, 2});
  prompts.videos.insert(prompts.videos.end(), {1 << 30, 1 << 30, 1 << 30});
  expect_right(prompts);
}

TEST_P(RopePositions, TimesMayPassThirtyTwoBits) {
  const Prompts prompts = Prompts(20).video(3, 1, 1, 3e9F).text(2).image(1, 2).end_row().text(2).image(2, 2).end_row();
  EXPECT_GT(prompts.deltas[0], std::int64_t{1} << 33);
  expect_right(prompts);
}

TEST_P(RopePositions, EmptyBatchesAndRowsAreFine) {
  expect_right(Prompts(5));
  expect_right(Prompts(0).end_row().end_row());
}

TEST_P(RopePositions, EveryViewIsReadAndWrittenInPlace) {
  for (const View view : kViews) {
    for_each_plan([&](Engine& on) { EXPECT_TRUE(RopeTrial(on, random_prompts(3, 300, 6), {}, view).runs_right()); });
  }
}

TEST_P(RopePositions, EveryTypeIsRead) {
  Prompts prompts = Prompts(50).pad(2).video(4, 2, 2, 3).image(2, 3).video(2, 1, 1, 5).text(2).end_row();
  for (const DType seconds : {DType::f64, DType::bf16, DType::f16, DType::i32, DType::i64})
    EXPECT_TRUE(RopeTrial(engine, prompts, {.grids = DType::i32, .seconds = seconds}).runs_right());
  for (const DType mask : {DType::boolean, DType::u8, DType::i8, DType::i16, DType::i32}) {
    // Any set bit keeps a token.
    for (std::int64_t& kept : prompts.mask) kept = kept == 0 ? 0 : std::int64_t{1} << (8 * size_of(mask) - 2);
    EXPECT_TRUE(RopeTrial(engine, prompts, {.ids = DType::i32, .mask = mask}).runs_right());
  }
  RopeTrial unmasked(engine,
                     Prompts(9).text(1, kStart).text(2, kImage + (std::int64_t{1} << 32)).image(1, 5).end_row());
  unmasked.call.attention_mask = std::nullopt;
  EXPECT_TRUE(unmasked.runs_right());
}

// The emulator can read the host's memory, so the public call would not carry anything there.
TEST_P(RopePositions, HostTablesTravelWithTheLaunch) {
  for (const std::int64_t length : {300, 5000}) {
    RopeTrial trial(engine, random_prompts(2, length, 9));
    Array images = trial.images.read();
    Array seconds = trial.seconds.read().as(DType::f64);
    Array videos = trial.videos.read().as(DType::i32);
    const auto on_host = [](const Array& of) {
      return Tensor(of.bytes().data(), of.dtype(), of.sizes(), Device::host());
    };
    trial.call.image_grid_thw = on_host(images);
    trial.call.video_grid_thw = on_host(videos);
    trial.call.second_per_grid_ts = on_host(seconds);
    RopeIndex as_on_gpu = trial.call;
    const Tensor& ids = trial.call.input_ids;
    as_on_gpu.input_ids = Tensor(ids.data(), ids.dtype(), ids.sizes(), ids.strides(), Device::cuda());
    detail::mrope::LaunchArgs args{};
    const detail::mrope::Problem problem = prepare(as_on_gpu, {}, args);
    ASSERT_TRUE(problem.carries);
    for (Array* table : {&images, &videos, &seconds}) std::ranges::fill(table->bytes(), std::byte{0});

    const detail::RunTarget target{engine.state().context_state(ids.device()), false, nullptr, 0, nullptr};
    const detail::ProblemRef erased{find_operator("rope_index").planner, detail::bytes_of(problem), &as_on_gpu};
    const detail::ReadSection reading;
    detail::PlanCache::Ticket ticket;
    detail::BoundPlan bound;
    bound.bind(target.state.plans().plan_for(erased, nullptr, reading, ticket), &args, 0, target);
    const auto workspace = bound.take_workspace(target);
    bound.run(target);
    EXPECT_TRUE(trial.is_right());
  }
}

TEST_P(RopePositions, AGraphFollowsNewTokensAndGrids) {
  for_each_plan([&](Engine& on) {
    const OwnedStream stream(on);
    RopeTrial trial(on, Prompts(90).image(3, 4).video(2, 2, 2).end_row(), {}, View::contiguous, stream);
    const Graph graph = stream.capture([&] { rope_index(on, trial.call, stream); });
    graph(stream);
    EXPECT_TRUE(trial.is_right());
    const Prompts& next = trial.prompts = Prompts(90).pad(7).video(5, 3, 1).text(30).image(2, 9).end_row();
    trial.ids.write(array_of(next.ids, {1, 90}));
    trial.mask.write(array_of(next.mask, {1, 90}));
    trial.images.write(array_of(next.images, {1, 3}));
    trial.videos.write(array_of(next.videos, {1, 3}));
    graph(stream);
    EXPECT_TRUE(trial.is_right());
  });
}

using RopeLargest = OnGpu;

TEST_F(RopeLargest, RowsOfAMillionTokensAreExact) {
  EXPECT_TRUE(RopeTrial(engine, random_prompts(2, 1 << 20, 60)).runs_right());
  EXPECT_TRUE(RopeTrial(engine, random_prompts(1, 2200001, 2)).runs_right());
  EXPECT_TRUE(RopeTrial(engine, random_prompts(1, 1 << 19, 20)).runs_right());
  EXPECT_TRUE(RopeTrial(engine, Prompts(1 << 20).text(9).video(2000, 22, 22, 0.37F).text(9).end_row()).runs_right());
}

// One row, repeated by a zero stride, until there are more tiles than a launch has blocks.
TEST_F(RopeLargest, PositionsMayHaveMoreThan2To31Elements) {
  constexpr std::int64_t kRows = 16500, kLength = 65536;
  constexpr std::size_t kBytes = 3 * kRows * kLength * sizeof(std::int64_t);
  if (engine.device_info().memory_bytes < kBytes * 3 / 2) GTEST_SKIP() << "needs 40 GB";
  const Device gpu = engine.current_device();
  const RopeTrial row(engine, Prompts(kLength).pad(5).text(9).image(200, 300).text(50).end_row());
  const Buffer out(engine, kBytes);
  const Placed deltas(engine, DType::i64, {kRows, 1});
  const auto repeated = [&](const Placed& of, std::int64_t columns) {
    return Tensor(of.tensor().data(), DType::i64, {kRows, columns}, {0, 1}, gpu);
  };
  // Rows run backwards, so that the buffer starts with the last one.
  const Tensor positions(out.data<std::int64_t>() + (kRows - 1) * 3 * kLength, DType::i64, {3, kRows, kLength},
                         {kLength, -3 * kLength, 1}, gpu);
  rope_index(engine, {.input_ids = repeated(row.ids, kLength),
                      .image_grid_thw = repeated(row.images, 3),
                      .attention_mask = repeated(row.mask, kLength),
                      .positions = positions,
                      .deltas = deltas});
  engine.check();
  Array last_row(DType::i64, {3, kLength});
  out.download(last_row.bytes());
  for (std::size_t axis = 0; axis < 3; ++axis)
    EXPECT_TRUE(longs_of(last_row.slice(static_cast<std::int64_t>(axis), 1)) == row.prompts.positions[axis]);
  EXPECT_TRUE(longs_of(deltas.read()) == Longs(kRows, row.prompts.deltas[0]));
}

}  // namespace
}  // namespace shapejit::testing
