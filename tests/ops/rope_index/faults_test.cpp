#include <cmath>

#include "ops/rope_index/prompt.hpp"

namespace shapejit::testing {
namespace {

using RopeFaults = OnEveryRopePlan;
SHAPEJIT_ON_BOTH(RopeFaults);

// Row 1 holds image 1, video 0 and image 2; more blocks follow in later tiles.
Prompts three_rows() {
  Prompts prompts(1100);
  prompts.image(2, 2).end_row();
  prompts.text(9).image(3, 3).video(4, 2, 5).text(1000).image(5, 6).end_row();
  return prompts.video(2, 2, 2).text(1050).image(1, 7).end_row();
}

TEST_P(RopeFaults, TheFirstMalformedBlockIsNamed) {
  const auto expect = [&](const std::string& words, const std::function<void(Prompts&)>& spoil) {
    Prompts prompts = three_rows();
    spoil(prompts);
    for_each_plan([&](Engine& on) { EXPECT_THAT(RopeTrial(on, prompts).fault(), HasSubstr(words)); });
  };
  expect("row 1, block 1 has 40 video tokens, but video_grid_thw[0] needs 50 (5 x 2 x 5",
         [](Prompts& p) { p.videos[0] = 5; });
  expect("row 1, block 2 has 30 image tokens, but image_grid_thw[2] needs 25", [](Prompts& p) { p.images[8] = 10; });
  expect("row 1, block 0 has 8 image tokens", [](Prompts& p) { p.mask[1100 + 12] = 0; });
  expect("row 1, block 0 has 2 image tokens", [](Prompts& p) { p.ids[1100 + 12] = kVideo; });
  expect("row 1, block 0 has 9 image tokens, but image_grid_thw[1] needs 4294967305",
         [](Prompts& p) { p.images[3] = 5, p.images[4] = 2, p.images[5] = 2 * 858993461; });
  // Every later image now meets the wrong grid too.
  expect("row 1, block 0 has 9 image tokens, but image_grid_thw[0] needs 4", [](Prompts& p) { p.ids[0] = 7; });
  expect("row 2, block 1 needs image_grid_thw[3], but only 3 image grids", [](Prompts& p) { p.images.resize(9); });
  expect("row 1, block 1 needs video_grid_thw[0], but only 0 video grids", [](Prompts& p) { p.videos.clear(); });
  expect("row 1, block 0: image_grid_thw[1] is [1, 7, 6], but", [](Prompts& p) { p.images[4] = 7; });
  expect("row 0, block 0: image_grid_thw[0] is [1, 4, 0], but", [](Prompts& p) { p.images[2] = 0; });
  expect("row 2, block 0: video_grid_thw[1] is [-2, 4, 4], but", [](Prompts& p) { p.videos[3] = -2; });
  expect("row 2, block 0: video_grid_thw[1] is", [](Prompts& p) { p.videos[3] += std::int64_t{1} << 32; });
  expect("row 2, block 0: second_per_grid_ts[1]", [](Prompts& p) { p.seconds[1] = NAN; });
  expect("row 1, block 1: second_per_grid_ts[0]", [](Prompts& p) { p.seconds[0] = 1e30F; });
}

TEST_P(RopeFaults, ABlockCutOffByTheEndOfItsRowIsNamed) {
  for (const std::int64_t length : {32, 45}) {
    Prompts prompts = Prompts(length).text(length - 7).image(2, 3).end_row().text(6, kImage).end_row();
    prompts.images[1] = 8;
    for_each_plan([&](Engine& on) {
      EXPECT_THAT(RopeTrial(on, prompts).fault(), HasSubstr("row 0, block 0 has 6 image tokens, but"));
    });
  }
}

TEST_P(RopeFaults, TheNextCallRaisesAFaultOnceAndTheStreamGoesOn) {
  Prompts spoiled = three_rows();
  spoiled.videos[0] = 5;
  const RopeTrial bad(engine, spoiled);
  const RopeTrial good(engine, three_rows());
  rope_index(engine, bad.call);
  std::ignore = bad.deltas.read();
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { rope_index(engine, good.call); }), HasSubstr("row 1, block 1"));
  EXPECT_TRUE(good.runs_right());
}

TEST_P(RopeFaults, WrongArgumentsAreRefusedByName) {
  const RopeTrial trial(engine, three_rows());
  const auto expect = [&](const std::string& words, const std::function<void(RopeIndex&)>& spoil) {
    RopeIndex call = trial.call;
    spoil(call);
    EXPECT_THAT(error_of(ErrorKind::argument, [&] { rope_index(engine, call); }), HasSubstr(words));
  };
  const Device here = engine.current_device();
  const auto like = [&](const Placed& of, DType dtype, const Dims& sizes) {
    return Tensor(of.tensor().data(), dtype, sizes, here);
  };
  expect("input_ids is [9], but must be [B, S]", [&](RopeIndex& c) { c.input_ids = like(trial.ids, DType::i64, {9}); });
  expect("input_ids is f32", [&](RopeIndex& c) { c.input_ids = like(trial.ids, DType::f32, {3, 1100}); });
  expect("attention_mask is [3, 9], but must be [3, 1100]: [B, S], where input_ids is [3, 1100]",
         [&](RopeIndex& c) { c.attention_mask = like(trial.mask, DType::i64, {3, 9}); });
  expect("attention_mask is f32", [&](RopeIndex& c) { c.attention_mask = like(trial.mask, DType::f32, {3, 1100}); });
  expect("attention_mask is on cuda:7",
         [&](RopeIndex& c) { c.attention_mask = Tensor(&c, DType::i64, {3, 1100}, Device::cuda(7)); });
  expect("image_grid_thw is [3], but", [&](RopeIndex& c) { c.image_grid_thw = like(trial.images, DType::i64, {3}); });
  expect("video_grid_thw is f32", [&](RopeIndex& c) { c.video_grid_thw = like(trial.videos, DType::f32, {2, 3}); });
  expect("second_per_grid_ts is [2, 1]",
         [&](RopeIndex& c) { c.second_per_grid_ts = like(trial.seconds, DType::f32, {2, 1}); });
  expect("spatial_merge_size is 0", [](RopeIndex& c) { c.spatial_merge_size = 0; });
  expect("must differ", [](RopeIndex& c) { c.vision_start_token_id = kVideo; });
  expect("token_types is given, but", [](RopeIndex& c) { c.token_types = c.attention_mask; });
  expect("positions is i32", [&](RopeIndex& c) { c.positions = like(trial.positions, DType::i32, {3, 3, 1100}); });
  expect("deltas is [3], but", [&](RopeIndex& c) { c.deltas = like(trial.deltas, DType::i64, {3}); });
  expect("deltas overlaps input_ids", [&](RopeIndex& c) { c.deltas = like(trial.ids, DType::i64, {3, 1}); });
  expect("deltas overlaps positions", [&](RopeIndex& c) { c.deltas = like(trial.positions, DType::i64, {3, 1}); });
  expect("elements of positions may share memory",
         [&](RopeIndex& c) { c.positions = Tensor(c.positions.data(), DType::i64, {3, 3, 1100}, {0, 1100, 1}, here); });
}

}  // namespace
}  // namespace shapejit::testing
