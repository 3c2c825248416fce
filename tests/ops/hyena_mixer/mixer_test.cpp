// Each line is run by name, and its result and its state are held against the host reference.
#include "core/text.hpp"
#include "support/backends.hpp"
#include "support/listed.hpp"

namespace shapejit::testing {
namespace {

std::vector<ListedShape> mixer_shapes(const std::string& keys) {
  const ShapeList list = ShapeList::parse(R"({"op": "hyena_mixer", )" + keys + "}", "test");
  return {list.shapes().begin(), list.shapes().end()};
}

std::vector<PlanInfo> mixer_plans(const std::string& keys, const char* arch = "sm_90") {
  const ListedShape problem = mixer_shapes(keys).at(0);
  return find_operator("hyena_mixer").explain(problem.shape, problem.ranks, arch);
}

struct Mixer : OnBoth {
  void expect_right(const std::string& plan, std::initializer_list<const char*> lines) {
    Engine preferring = engine_with_plan(plan);
    for (const char* keys : lines) {
      for (const ListedShape& problem : mixer_shapes(keys))
        EXPECT_TRUE(runs_right(preferring, problem))
            << ::testing::PrintToString(problem.shape) << " on " << problem.ranks;
    }
    EXPECT_GT(served_by(preferring, plan), 0);
  }
};
SHAPEJIT_ON_BOTH(Mixer);

TEST_P(Mixer, AFewTapsFitAWindow) {
  expect_right("window",
               {R"("D": 40, "L": [0, 2, 17, 700], "B": [0, 2], "K": 7, "G": 4, "state": true, "flip_taps": true)",
                R"("D": 33, "L": 200, "K": 32, "F": 4, "dtype": "f32", "mask": "bool", "featurizer_bias": true)",
                R"("D": 8, "L": 70, "K": 1, "F": 1, "dtype": "f16", "state": true, "skip": false)"});
}

TEST_P(Mixer, SharedTapsRunOnTheTensorCores) {
  expect_right("toeplitz",
               {R"("D": 64, "L": [3, 50, 300], "K": 128, "G": 2, "state": true, "recent.dtype": "f32")",
                R"("D": 120, "L": 290, "K": 129, "G": 8, "F": 4, "filter_dtype": "f32", "mask": "f16", "state": true)",
                R"("D": 21, "B": 2, "L": 260, "K": 18, "G": 1, "dtype": "f16", "featurizer_bias": true)"});
}

TEST_P(Mixer, AnyNumberOfTapsRunsDirectly) {
  expect_right("direct", {R"("D": 40, "L": [5, 150], "K": [33, 300], "dtype": "f32", "state": true)",
                          R"("D": 3, "L": 100, "K": 700, "F": 2, "mask": "i64", "flip_taps": true)"});
}

TEST_P(Mixer, ModesAreScannedWholeOrInSegments) {
  expect_right(
      "scan",
      {R"("D": 40, "L": [0, 2, 24, 768, 800, 4700], "K": 16, "modal": true, "state": true)",
       R"("D": 5, "B": 2, "L": 333, "K": 3, "G": 1, "F": 4, "modal": true, "dtype": "f32", "mask": "u8", "featurizer_bias": true)",
       R"("D": 8, "B": [67, 133], "L": 30, "K": 32, "F": 1, "modal": true, "dtype": "f16", "state": true)"});
}

TEST_P(Mixer, ChainedBlocksTakeTurns) {
  expect_right("chained", {R"("D": 40, "B": 2, "L": [3072, 7001], "K": 16, "modal": true, "state": true)",
                           R"("D": 3, "L": 6200, "K": 29, "modal": true, "dtype": "f32", "mask": "bool")"});
}

TEST_P(Mixer, OneTokenTakesAStep) {
  expect_right(
      "step",
      {R"("D": 37, "B": 2, "L": 1, "K": [1, 7, 128, 400], "state": true)",
       R"("D": 37, "B": 9, "L": 1, "K": 5, "modal": true, "state": true, "dtype": "f32", "mask": "bool", "F": 4)",
       R"("D": 37, "L": 1, "K": 16, "modal": true, "featurizer_bias": true)"});
}

TEST_P(Mixer, TheGenericPlansServeEveryKind) {
  expect_right("generic",
               {R"("D": 35, "L": [1, 90], "K": [1, 9], "F": [1, 3], "modal": [false, true], "state": [false, true])",
                R"("D": 4, "L": 3200, "K": 16, "modal": true, "state": true, "mask": "i32", "skip.dtype": "f32")",
                R"("D": 4, "L": 24, "K": 9, "modal": [false, true], "state": true, "ranks": 2)"});
}

TEST_P(Mixer, AnyStridesWork) {
  expect_right(
      "window",
      {R"("D": 16, "B": 2, "L": 40, "K": 7, "G": 4, "state": true, "z.strides": ["48,96,1", "1920,1,40", "-1920,-48,-1"], "out.strides": "16,32,1", "inner.strides": "1,2,32", "featurizer.strides": "1,48")"});
  expect_right("toeplitz", {R"("D": 16, "B": 2, "L": 40, "K": 7, "G": 1, "z.offset": 2, "out.strides": "640,1,40")"});
}

// With 12 samples a chunk is shorter than the filter's reach, and on 6 ranks than the featurizer's too.
TEST_P(Mixer, RanksGetTheWholeSequencesResultAndState) {
  expect_right(
      "window",
      {R"("D": 10, "B": 2, "L": [0, 12, 240], "K": 7, "state": true, "mask": "bool", "zigzag": [true, false], "ranks": [2, 6], "heap_bytes": 4096)"});
  expect_right("toeplitz", {R"("D": 16, "L": [120, 800], "K": 128, "G": 1, "state": [false, true], "ranks": 2)"});
  expect_right(
      "scan",
      {R"("D": 10, "B": 2, "L": [0, 4], "K": 4, "modal": true, "dtype": "f32", "state": [false, true], "zigzag": [true, false], "ranks": 2)",
       R"("D": 10, "L": 12400, "K": 4, "modal": true, "dtype": "f32", "state": true, "zigzag": [true, false], "ranks": 2)"});
}

TEST(MixerPlans, EvosLayersAreOneLaunchAndAModalFilterNeedsLittleWorkspace) {
  for (const auto& [keys, name] :
       std::map<std::string, std::string>{{R"("L": 8192, "K": 7, "G": 256)", "window"},
                                          {R"("L": 8192, "K": 128, "G": 256)", "toeplitz"},
                                          {R"("L": 8192, "K": 16, "modal": true, "state": true)", "scan"},
                                          {R"("L": 1, "K": 128, "G": 256, "state": true)", "step"}}) {
    const PlanInfo plan = mixer_plans(R"("D": 4096, )" + keys).at(0);
    EXPECT_EQ(std::tuple(plan.name, plan.steps.size(), plan.workspace_bytes), std::tuple(name, 1U, 0));
  }
  for (const std::int64_t length : {2, 100, 3072, 6144, 1 << 20}) {
    for (const int channels : {32, 512, 8192}) {
      for (const int modes : {16, 32}) {
        const std::string keys =
            detail::text(R"("D": {}, "L": {}, "K": {}, "modal": true, "state": true)", channels, length, modes);
        EXPECT_LT(mixer_plans(keys).at(0).workspace_bytes * 50, 6 * length * channels) << keys;
      }
    }
  }
}

TEST(MixerPlans, ARankSendsOnlyItsHaloOrItsModes) {
  const auto floats = [](const std::string& keys) {
    return mixer_plans(R"("D": 64, "L": 8192, "ranks": 4, )" + keys).at(0).bytes_to_peers / 4 / 64;
  };
  EXPECT_EQ(floats(R"("K": 128, "zigzag": false)"), 6 + 127);
  EXPECT_EQ(floats(R"("K": 128)"), 2 * (6 + 127));
  EXPECT_EQ(floats(R"("K": 16, "modal": true, "zigzag": false)"), 6 + 3 * 16);
}

TEST(MixerPlans, EveryKernelFitsEachArchitecturesSharedMemory) {
  for (const char* keys : {R"("K": 32, "modal": true, "F": 4)", R"("K": 16, "modal": true)", R"("K": 7, "G": 1)"}) {
    for (const char* dtype : {"bf16", "f32"}) {
      for (const PlanInfo& plan :
           mixer_plans(detail::text(R"("D": 60, "L": 99, "dtype": "{}", {})", dtype, keys), "sm_89")) {
        const std::string& summary = plan.steps.at(0).summary;
        EXPECT_LE(std::stoi(summary.substr(summary.find("threads, ") + 9)), 99 << 10) << summary;
      }
    }
  }
}

using LargeMixer = OnGpu;

TEST_F(LargeMixer, AFullGpuIsRight) {
  for (const char* keys : {R"("D": 1920, "L": 3001, "K": [7, 128], "G": 128, "state": true)",
                           R"("D": 1920, "B": 3, "L": 1001, "K": 16, "modal": true, "state": true)"}) {
    for (const ListedShape& problem : mixer_shapes(keys)) EXPECT_TRUE(runs_right(engine, problem)) << keys;
  }
}

}  // namespace
}  // namespace shapejit::testing
