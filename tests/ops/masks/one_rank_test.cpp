#include <set>

#include "core/text.hpp"
#include "ops/masks/trial.hpp"
#include "support/by_name.hpp"

namespace shapejit::testing {
namespace {

struct Masks : OnBoth {
  // The default dismisses most pairs unseen, and the other compares all.
  std::array<Engine, 2> both_methods{engine, engine_with_plan("product")};
};
SHAPEJIT_ON_BOTH(Masks);

std::vector<double> values_of(const Array& array) {
  std::vector<double> values;
  values.reserve(static_cast<std::size_t>(array.elements()));
  for (std::int64_t i = 0; i < array.elements(); ++i) values.push_back(array.get(i));
  return values;
}

// Which of these masks are suppressed.
std::vector<double> verdicts(Engine& engine, const std::vector<std::pair<int, int>>& spans,
                             const std::vector<double>& last_occluded, float threshold, bool reverse = false) {
  const MaskTrial trial(engine, {.masks = spans_of(60, spans),
                                 .scores = list_of(DType::f32, last_occluded),
                                 .last_occluded = list_of(DType::i64, last_occluded),
                                 .threshold = threshold,
                                 .reverse = reverse});
  EXPECT_TRUE(trial.suppresses_right());
  return values_of(trial.suppressed.read());
}

::testing::AssertionResult iou_is_right(Engine& engine, const Array& a, const Array& b, View view = View::contiguous) {
  const Placed rows(engine, a);
  const Placed columns(engine, b, view);
  Array expected(DType::f32, {a.sizes()[0], b.sizes()[0]});
  const Placed out(engine, DType::f32, expected.sizes(), view);
  mask_iou(engine, {.a = rows, .b = columns, .out = out});
  engine.check();
  const PixelSets of_a(a);
  const PixelSets of_b(b);
  for (std::int64_t i = 0; i < expected.elements(); ++i)
    expected.set(i, of_a.iou(i / b.sizes()[0], of_b, i % b.sizes()[0]));
  return identical("out", out.read(), expected);
}

using ::testing::ElementsAre;

TEST_P(Masks, EachTypeAndDirectionMatchesTheReference) {
  std::uint64_t seed = 0;
  for (const DType dtype : kFloatTypes) {
    for (const std::int64_t count : {30, 45}) {
      const Scene scene = random_scene(++seed, count, kLongMask, dtype);
      EXPECT_GT(Suppression(scene).losers, 0);
      for (Engine& each : both_methods) EXPECT_TRUE(MaskTrial(each, scene).suppresses_right()) << seed;
    }
  }
}

TEST_P(Masks, CountsAroundEveryBoundaryMatchTheReference) {
  for (const std::int64_t count : {0, 1, 2, 33, 65, 128, 129, 257, 400}) {
    const Scene scene = random_scene(static_cast<std::uint64_t>(count), count, kSmallMask);
    for (Engine& each : both_methods) EXPECT_TRUE(MaskTrial(each, scene).suppresses_right()) << count;
    EXPECT_TRUE(MaskTrial(engine, scene).gathers_right()) << count;
  }
}

TEST_P(Masks, CopiesThatWaitForTheVerdictAreMade) {
  Scene scene = random_scene(4, 35, {240, 252}, DType::bf16);
  EXPECT_GT(Suppression(scene).losers, 0);
  EXPECT_TRUE(MaskTrial(engine, scene).suppresses_right());
  if (!on_gpu()) return;
  for (const std::int64_t count : {26, 64, 97, 128}) {
    for (const Dims& mask : {Dims{288, 288}, Dims{301, 299}})
      EXPECT_TRUE(MaskTrial(engine, random_scene(static_cast<std::uint64_t>(count), count, mask)).suppresses_right());
  }
}

// Their areas are alike everywhere, so that only counting tells them apart.
TEST_P(Masks, AMaskWithManyRivalsMayYieldToTheLastOfThem) {
  for (const std::int64_t count : {100, 300}) {
    Scene scene = random_scene(0, count, {8, 50});
    std::mt19937_64 random(1);
    for (std::int64_t i = 0; i < scene.masks.elements(); ++i) scene.masks.set(i, random() % 2 == 0 ? 1 : -1);
    for (std::int64_t i = 0; i < count; ++i) scene.last_occluded.set(i, static_cast<double>(i));
    for (std::int64_t i = scene.masks.elements() - 400; i < scene.masks.elements(); ++i)
      scene.masks.set(i, scene.masks.get(i - 400));
    EXPECT_EQ(Suppression(scene).losers, 1);
    EXPECT_TRUE(MaskTrial(engine, scene).suppresses_right()) << count;
  }
}

TEST_P(Masks, BlocksThatShareTilesAddUpRight) {
  const Shape shape{{"N", "270"}, {"H", "76"}, {"W", "200"}};
  const std::int64_t bits = 270 * 76 * 200 / 8;
  ASSERT_GT(find_operator("suppress_masks").explain(shape, 1, "sm_90").back().workspace_bytes, bits + 6 * 128 * 128 * 4)
      << "there is no room for the sums of the 6 tiles";
  Engine generic = engine_with_plan("generic");
  EXPECT_TRUE(MaskTrial(generic, random_scene(1, 270, {76, 200})).suppresses_right());
}

TEST_P(Masks, AnIouExactlyAtTheThresholdCounts) {
  for (Engine& each : both_methods) {
    // 15 / 25 is 0.6F, but 0.6F * 25 is more than 15.
    EXPECT_THAT(verdicts(each, {{0, 20}, {5, 25}}, {3, 1}, 0.6F), ElementsAre(1, 0));
    EXPECT_THAT(verdicts(each, {{0, 20}, {5, 25}}, {3, 1}, std::nextafter(0.6F, 1.0F)), ElementsAre(0, 0));
    EXPECT_THAT(verdicts(each, {{0, 20}, {0, 20}, {0, 21}}, {3, 1, 4}, 1), ElementsAre(1, 0, 0));
    for (int either = 2; either <= 60; either += 3) {
      const int shared = either * 2 / 3;
      const float iou = static_cast<float>(shared) / static_cast<float>(either);
      EXPECT_THAT(verdicts(each, {{0, shared}, {0, either}}, {3, 1}, iou), ElementsAre(1, 0)) << either;
      EXPECT_THAT(verdicts(each, {{0, shared}, {0, either}}, {3, 1}, std::nextafter(iou, 1.0F)), ElementsAre(0, 0))
          << either;
    }
  }
}

TEST_P(Masks, OcclusionOrderDecidesWhoYields) {
  const std::vector<std::pair<int, int>> same(2, {10, 40});
  for (Engine& each : both_methods) {
    EXPECT_THAT(verdicts(each, same, {0, 5}, 0.7F), ElementsAre(0, 1));
    EXPECT_THAT(verdicts(each, same, {0, 5}, 0.7F, true), ElementsAre(1, 0));
    EXPECT_THAT(verdicts(each, same, {5, 5}, 0.7F), ElementsAre(0, 0));
    EXPECT_THAT(verdicts(each, same, {-1, 5}, 0.7F), ElementsAre(0, 0)) << "the other was never occluded";
    EXPECT_THAT(verdicts(each, same, {-1, 5}, 0.7F, true), ElementsAre(1, 0));
    EXPECT_THAT(verdicts(each, same, {0x1p32, 5}, 0.7F), ElementsAre(1, 0));
    EXPECT_THAT(verdicts(each, {{0, 20}, {3, 23}, {6, 26}}, {1, 2, 3}, 0.7F), ElementsAre(0, 1, 1))
        << "a suppressed mask still suppresses";
  }
}

TEST_P(Masks, EmptyMasksHaveAnIouOfZero) {
  for (Engine& each : both_methods) {
    EXPECT_THAT(verdicts(each, {{0, 0}, {0, 0}}, {2, 1}, 1e-30F), ElementsAre(0, 0));
    EXPECT_THAT(verdicts(each, {{0, 0}, {0, 0}, {5, 9}}, {2, 1, 3}, 0), ElementsAre(1, 0, 1));
    EXPECT_THAT(verdicts(each, {{0, 9}, {0, 9}}, {2, 1}, NAN), ElementsAre(0, 0));
  }
}

TEST_P(Masks, TheGenericKernelsServeMasksOfAnyShape) {
  Engine generic = engine_with_plan("generic");
  std::uint64_t seed = 0;
  for (const Dims& mask : std::vector<Dims>{{}, {0}, {3, 0}, {1, 1}, {511}, {512}, {513}, {2, 1, 3, 7}, {17, 241}}) {
    EXPECT_TRUE(MaskTrial(generic, random_scene(++seed, 12, mask)).suppresses_right()) << to_string(mask);
    EXPECT_TRUE(MaskTrial(generic, random_scene(seed, 260, mask)).suppresses_right()) << to_string(mask);
  }
  // A warp goes round more than once.
  EXPECT_TRUE(MaskTrial(generic, random_scene(2, 9, {400, 300})).suppresses_right());
  EXPECT_GT(generic.stats().generic_launches, seed);
  EXPECT_LE(generic.kernels().size(), 9U) << "five for whole runs of pixels, and four of them again for single ones";
}

TEST_P(Masks, InputsAndOutputsMayBeAnyView) {
  std::uint64_t seed = 0;
  for (const View view : kViews) {
    for (const MaskSetting& setting : {MaskSetting{.inputs = view}, MaskSetting{.outputs = view}}) {
      const Scene scene = random_scene(++seed, 20, {3, 4, 5});
      for (Engine& each : both_methods) EXPECT_TRUE(MaskTrial(each, scene, setting).suppresses_right()) << seed;
    }
  }
}

TEST_P(Masks, SuppressionWorksInPlaceWithoutScoresOrAreas) {
  for (Engine& each : both_methods) {
    const MaskTrial trial(each, random_scene(3, 40, kSmallMask));
    suppress_masks(each, {.masks = trial.masks,
                          .last_occluded = trial.last_occluded,
                          .reverse = trial.scene.reverse,
                          .out = trial.masks,
                          .suppressed = trial.suppressed});
    each.check();
    const Suppression expected(trial.scene);
    EXPECT_GT(expected.losers, 0);
    EXPECT_TRUE(identical("masks", trial.masks.read(), expected.out));
    EXPECT_TRUE(identical("suppressed", trial.suppressed.read(), expected.suppressed));
  }
}

TEST_P(Masks, AReplayedGraphFollowsNewData) {
  for (Engine& each : both_methods) {
    const OwnedStream stream(each);
    MaskTrial trial(each, random_scene(0, 50, kLongMask), {.stream = stream});
    const Graph graph = stream.capture([&] {
      for (int call = 0; call < 2; ++call) suppress_masks(each, trial.arguments(), stream);
    });
    for (const std::uint64_t seed : {12U, 24U}) {
      trial.scene = random_scene(seed, 50, kLongMask);
      trial.masks.write(trial.scene.masks);
      trial.scores.write(trial.scene.scores);
      trial.last_occluded.write(trial.scene.last_occluded);
      graph(stream);
      EXPECT_TRUE(trial.is_right());
    }
  }
}

TEST_P(Masks, IouMatchesTheReference) {
  std::mt19937_64 random(1);
  const auto stack = [&](DType dtype, std::int64_t count, const Dims& mask) {
    return random_masks(random, dtype, count, mask);
  };
  EXPECT_TRUE(iou_is_right(engine, stack(DType::f32, 140, kLongMask), stack(DType::boolean, 37, kLongMask)));
  EXPECT_TRUE(iou_is_right(engine, stack(DType::u8, 3, kLongMask), stack(DType::bf16, 130, kLongMask)));
  EXPECT_TRUE(iou_is_right(engine, stack(DType::f32, 0, kLongMask), stack(DType::f32, 3, kLongMask)));
  EXPECT_TRUE(iou_is_right(engine, stack(DType::f32, 3, kLongMask), stack(DType::f32, 0, kLongMask)));
  for (const View view : {View::shifted, View::transposed, View::reversed})
    EXPECT_TRUE(iou_is_right(engine, stack(DType::f32, 70, kSmallMask), stack(DType::f32, 150, kSmallMask), view));
}

TEST_P(Masks, RandomCountsCompileFewKernelsAndNeedNoMoreMemoryThanTheLargest) {
  constexpr std::int64_t kMost = 300;
  const Buffer arena(engine, 1 << 16);
  std::size_t asked = 0;
  int held = 0;
  Options options = options_for(backend);
  options.allocator = [&](std::size_t bytes, Device, Stream) {
    asked = bytes;
    ++held;
    return std::shared_ptr<void>(bytes <= arena.bytes() ? arena.data() : nullptr, [&](void*) { --held; });
  };
  Engine counted(options);
  const MaskTrial all(counted, random_scene(5, kMost, kSmallMask));
  ASSERT_TRUE(all.suppresses_right());
  const std::size_t largest = asked;

  std::mt19937_64 random(5);
  const Placed ious(counted, DType::f32, {kMost, 1});
  for (int i = 0; i < (on_gpu() ? 1000 : 25); ++i) {
    const auto count = static_cast<std::int64_t>(random() % (kMost + 1));
    const auto first = [](const Tensor& whole, std::int64_t rows) {
      Dims sizes = whole.sizes();
      sizes[0] = rows;
      return Tensor(whole.data(), whole.dtype(), sizes, whole.device());
    };
    const Tensor masks = first(all.masks, count);
    suppress_masks(counted, {.masks = masks,
                             .last_occluded = first(all.last_occluded, count),
                             .out = first(all.out, count),
                             .suppressed = first(all.suppressed, count)});
    ASSERT_LE(asked, largest);
    gather_masks(counted, {.masks = masks, .out = first(all.out, count)});
    mask_iou(counted, {.a = masks, .b = first(all.masks, 1), .out = first(ious, count)});
    asked = 0;
    ASSERT_EQ(held, 0);
  }
  EXPECT_TRUE(all.suppresses_right());
  EXPECT_LE(counted.kernels().size(), 8U) << "for all three operators together";
}

TEST_P(Masks, WrongArgumentsAreRefusedByName) {
  const MaskTrial trial(engine, random_scene(0, 4, kSmallMask));
  const Device device = engine.current_device();
  const auto refusal = [&](const std::function<void(SuppressMasks&)>& spoil) {
    SuppressMasks call = trial.arguments();
    spoil(call);
    return error_of(ErrorKind::argument, [&] { suppress_masks(engine, call); });
  };
  const auto with_counts = [&](const Counts& counts) {
    return refusal([&](auto& call) { call.num_obj_per_gpu = counts; });
  };
  const auto like = [&](const Tensor& at, DType dtype, const Dims& sizes) {
    return Tensor(at.data(), dtype, sizes, device);
  };

  EXPECT_EQ(with_counts({3}), "suppress_masks: masks is [4, 6, 10], but num_obj_per_gpu[0] gives this rank 3 objects");
  EXPECT_THAT(with_counts({2, 2}), HasSubstr("num_obj_per_gpu has 2 entries, but must have 1"));
  EXPECT_THAT(with_counts({-4}), HasSubstr("num_obj_per_gpu[0] is -4"));
  EXPECT_THAT(refusal([&](auto& c) { c.masks = like(c.masks, DType::f32, {}); }), HasSubstr("masks is []"));
  EXPECT_THAT(refusal([&](auto& c) { c.masks = like(c.masks, DType::f32, {1, 1LL << 31}); }),
              HasSubstr("the limits are"));
  EXPECT_THAT(refusal([&](auto& c) { c.masks = like(c.masks, DType::i32, {4, 6, 10}); }),
              HasSubstr("masks is i32, but must be f32, bf16 or f16"));
  EXPECT_THAT(refusal([&](auto& c) { c.scores = like(*c.scores, DType::f32, {3}); }),
              HasSubstr("scores is [3], but must be [4]"));
  EXPECT_THAT(refusal([&](auto& c) { c.out_scores.reset(); }), HasSubstr("pass both or neither"));
  EXPECT_THAT(refusal([&](auto& c) { c.last_occluded = like(c.last_occluded, DType::i64, {3}); }),
              HasSubstr("last_occluded is [3], but must be [4]"));
  EXPECT_THAT(
      refusal([&](auto& c) { c.last_occluded = Tensor(c.last_occluded.data(), DType::i64, {4}, Device::cuda(7)); }),
      HasSubstr("last_occluded is on cuda:7"));
  EXPECT_THAT(refusal([&](auto& c) { c.out = like(c.out, DType::f32, {4, 60}); }),
              HasSubstr("out is [4, 60], but must be [4, 6, 10]"));
  EXPECT_THAT(refusal([&](auto& c) { c.out = Tensor(c.out.data(), DType::f32, {4, 6, 10}, {0, 10, 1}, device); }),
              HasSubstr("elements of out may share memory"));
  EXPECT_THAT(refusal([&](auto& c) { c.out = Tensor(c.masks.data(), DType::f32, {4, 6, 10}, {60, 1, 6}, device); }),
              HasSubstr("out overlaps masks"));
  EXPECT_THAT(refusal([&](auto& c) { c.areas = c.last_occluded; }), HasSubstr("areas overlaps last_occluded"));
  EXPECT_THAT(error_of(ErrorKind::argument,
                       [&] { mask_iou(engine, {trial.masks, like(trial.masks, DType::f32, {4, 10, 6}), trial.out}); }),
              HasSubstr("mask_iou: b is [4, 10, 6], but must be [4, 6, 10]"));
  EXPECT_TRUE(trial.suppresses_right());
}

using LargeMasks = OnGpu;

TEST_F(LargeMasks, FullSizeMasksMatchTheReference) {
  for (const std::int64_t count : {16, 128, 300})
    EXPECT_TRUE(MaskTrial(engine, random_scene(1, count, {288, 288})).suppresses_right()) << count;
  EXPECT_TRUE(MaskTrial(engine, random_scene(2, 5, {1023, 1025}, DType::f16)).suppresses_right());
}

TEST_F(LargeMasks, TenThousandObjectsMatchTheReference) {
  EXPECT_TRUE(MaskTrial(engine, random_scene(3, 10000, {16, 20})).suppresses_right());
}

Shape keys_of(std::int64_t count, std::int64_t height, std::int64_t width, DType dtype = DType::f32) {
  return {{"N", std::to_string(count)},
          {"H", std::to_string(height)},
          {"W", std::to_string(width)},
          {"dtype", to_string(dtype)}};
}

TEST(MaskPlans, WorkspaceIsAtMostASixteenthOfTheOutput) {
  for (const auto& [height, width] : {std::pair(64, 64), {17, 241}, {76, 200}, {288, 288}, {1024, 1024}}) {
    for (const std::int64_t count : {0, 1, 2, 16, 33, 256, 257, 1024, 2500, 4000, 10000}) {
      for (const int ranks : {1, 8}) {
        const PlanInfo plan =
            find_operator("suppress_masks").explain(keys_of(count, height, width), ranks, "sm_90").at(0);
        EXPECT_LE(plan.workspace_bytes, count * height * width * 4 / 16)
            << count << " of " << height << " by " << width;
      }
    }
  }
}

TEST(MaskPlans, EveryKernelCompilesForEachArchitecture) {
  Engine engine(options_for(Backend::cuda));
  for (const char* arch : {"sm_80", "sm_100"}) {
    std::set<std::string> names;
    const auto build = [&](const PlanInfo& plan) {
      for (const StepInfo& step : plan.steps) names.insert(engine.build(step.kernel.value(), arch).name);
    };
    Shape pairs = keys_of(5, 7, 9, DType::boolean);
    pairs["M"] = "3";
    build(find_operator("suppress_masks").explain(keys_of(5, 288, 288, DType::bf16), 3, arch).at(0));
    build(find_operator("suppress_masks").explain(keys_of(500, 7, 9, DType::f16), 1, arch).front());
    build(find_operator("suppress_masks").explain(keys_of(500, 7, 9, DType::f16), 1, arch).back());
    build(find_operator("mask_iou").explain(pairs, 1, arch).at(0));
    EXPECT_THAT(names,
                ElementsAre("masks.finish", "masks.gather", "masks.pack", "masks.pairs", "masks.screen", "masks.sift"));
  }
}

TEST_P(Masks, EachOperatorRunsByNameAndItsReferenceNoticesAWrongResult) {
  for (const char* name : {"suppress_masks", "gather_masks", "mask_iou"}) {
    const Operator& op = find_operator(name);
    Shape shape = keys_of(20, 6, 10);
    if (op.name == "mask_iou") shape["M"] = "3";
    Arrays inputs;
    op.complete(shape, inputs, 1);
    Arrays results = run_by_name(engine, op, shape, inputs);
    EXPECT_TRUE(op.verify(shape, inputs, results, 0, 1).ok()) << name;
    results.at("out").set(59, 1234);
    EXPECT_FALSE(op.verify(shape, inputs, results, 0, 1).ok()) << name;
  }
}

}  // namespace
}  // namespace shapejit::testing
