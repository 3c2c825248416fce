#include <set>

#include "ops/hyena_conv/trial.hpp"

namespace shapejit::testing {
namespace {

using ::testing::ElementsAre;
using Sizes = std::map<std::string, std::int64_t>;

std::vector<PlanInfo> candidates(const Sizes& sizes, int ranks = 1, const char* arch = "sm_90", Shape shape = {}) {
  for (const auto& [key, size] : sizes) shape[key] = std::to_string(size);
  return find_operator("hyena_conv").explain(shape, ranks, arch);
}

TEST(HyenaPlans, TheMethodFollowsTheFilterTheLengthAndTheSharedMemory) {
  const auto method = [](std::int64_t length, std::int64_t taps, const char* arch = "sm_90") {
    return candidates({{"D", 8}, {"L", length}, {"K", taps}}, 1, arch).at(0).name;
  };
  EXPECT_EQ(method(64, 7), "brief");
  EXPECT_EQ(method(65, 7), "segments");
  EXPECT_EQ(method(256, 7), "direct");
  EXPECT_EQ(method(257, 7), "segments");
  EXPECT_EQ(method(9000, 17), "direct");
  EXPECT_EQ(method(9000, 18), "toeplitz");
  EXPECT_EQ(method(9000, 257), "toeplitz");
  EXPECT_EQ(method(768, 9000), "fused");
  EXPECT_EQ(candidates({{"D", 2048}, {"L", 768}}).at(0).name, "segments");
  EXPECT_EQ(candidates({{"D", 2048}, {"L", 769}}).at(0).name, "fused");
  EXPECT_EQ(candidates({{"D", 1024}, {"L", 384}}).at(0).name, "segments");
  EXPECT_EQ(candidates({{"D", 1024}, {"L", 385}}).at(0).name, "fused");
  EXPECT_EQ(method(20480, 258), "fused");
  EXPECT_EQ(method(20481, 258), "levels");
  EXPECT_EQ(method(10241, 258, "sm_80"), "levels");
  EXPECT_EQ(method(5121, 258, "sm_89"), "levels");
}

TEST(HyenaPlans, AcrossRanksPartlyEmptyTilesAndTransformsGiveWayToSegments) {
  const auto kernels = [](std::int64_t length, std::int64_t taps) {
    std::vector<std::string> names;
    const std::vector<PlanInfo> plans = candidates({{"D", 8192}, {"L", length}, {"K", taps}}, 4);
    for (const StepInfo& step : plans.at(0).steps) names.push_back(step.kernel.value().entry);
    return names;
  };
  EXPECT_THAT(kernels(2048, 7), ElementsAre("halo", "window"));
  EXPECT_THAT(kernels(2056, 7), ElementsAre("halo", "segments"));
  EXPECT_THAT(kernels(520, 520), ElementsAre("scatter", "segments", "collect"));
  EXPECT_THAT(kernels(1024, 1024), ElementsAre("scatter", "fused", "collect"));
  EXPECT_THAT(kernels(1032, 1032), ElementsAre("scatter", "fused", "segments", "collect"));
}

TEST(HyenaPlans, WorkspaceIsAtMost256MiBOrTwiceAnInput) {
  const std::vector<std::array<std::int64_t, 5>> shapes{{1, 4096, 8192, 256, 7},       {1, 4096, 8192, 256, 128},
                                                        {32, 768, 2048, 768, 2048},    {1, 1024, 4096, 1024, 4096},
                                                        {1, 4096, 8192, 4096, 8192},   {1, 1920, 14114, 1920, 14114},
                                                        {1, 512, 131072, 512, 131072}, {1, 64, 1 << 20, 64, 1 << 20}};
  for (const auto& [b, d, l, g, k] : shapes) {
    for (const std::int64_t times : {1, 10}) {
      for (const int ranks : {1, 2, 8}) {
        const std::int64_t length = ranks == 1 ? l : l / 16 * 16;
        const std::int64_t input_bytes = 2 * b * d * times * length / ranks;
        for (const PlanInfo& plan :
             candidates({{"B", b}, {"D", d * times}, {"L", length}, {"G", g * times}, {"K", k}}, ranks))
          EXPECT_LE(plan.workspace_bytes, std::max<std::int64_t>(256 << 20, 2 * input_bytes))
              << plan.name << " " << d * times << " " << l;
      }
    }
  }
}

TEST(HyenaPlans, ALongFilterMovesTwoTensorsAndAShortOneItsHalo) {
  constexpr std::int64_t kLeaving = 4096 * 2048 * 2 / 4 * 3;  // of one of a rank's tensors
  for (const PlanInfo& plan : candidates({{"D", 4096}, {"L", 8192}}, 4)) EXPECT_EQ(plan.bytes_to_peers, 2 * kLeaving);
  EXPECT_EQ(candidates({{"D", 4096}, {"L", 8200}}, 4).at(0).bytes_to_peers, 2 * kLeaving / 1024 * 1028)
      << "a chunk of 1,025 samples is padded to whole quads";
  const Sizes brief{{"D", 4096}, {"L", 8192}, {"G", 256}, {"K", 128}};
  for (const PlanInfo& plan : candidates(brief, 4)) EXPECT_EQ(plan.bytes_to_peers, 2 * 4096 * 127 * 2);
  EXPECT_EQ(candidates(brief, 4, "sm_90", {{"zigzag", "false"}}).at(0).bytes_to_peers, 4096 * 127 * 2);
}

// Lengths and filters are as likely to be short as long, so every method occurs.
TEST(HyenaPlans, AThousandRandomLengthsNeedAtMostFortyKernels) {
  std::mt19937_64 random(1);
  const auto any_size = [&] { return static_cast<std::int64_t>(1 + random() % (std::uint64_t{2} << random() % 16)); };
  std::set<std::string> sources;
  for (int call = 0; call < 1000; ++call) {
    const std::int64_t length = any_size();
    const std::vector<PlanInfo> plans =
        candidates({{"D", 1920}, {"G", 128}, {"L", length}, {"K", call % 2 == 0 ? length : any_size()}});
    for (const StepInfo& step : plans.at(0).steps) sources.insert(specialised_source(step.kernel.value()));
  }
  EXPECT_GE(sources.size(), 25U);
  EXPECT_LE(sources.size(), 40U);
}

class HyenaArchitectures : public ::testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, HyenaArchitectures, ::testing::Values("sm_80", "sm_100"),
                         [](const auto& run) { return run.param; });

TEST_P(HyenaArchitectures, EveryTemplateCompiles) {
  Engine engine(options_for(Backend::cuda));
  std::set<std::string> names;
  const auto build = [&](const std::vector<PlanInfo>& plans, std::size_t which = 0) {
    for (const StepInfo& step : plans.at(which).steps) {
      if (step.kernel) names.insert(engine.build(*step.kernel, GetParam()).name);
    }
  };
  build(candidates({{"D", 8}, {"L", 64}, {"K", 7}}, 1, GetParam()));
  build(candidates({{"D", 8}, {"L", 201}}, 1, GetParam()));
  build(candidates({{"D", 8}, {"L", 1 << 15}}, 1, GetParam()));
  build(candidates({{"D", 8}, {"L", 1024}, {"K", 30}}, 2, GetParam(), {{"dtype", "f16"}, {"sharded_filter", "true"}}));
  build(candidates({{"D", 8}, {"L", 1024}}, 2, GetParam()));
  build(candidates({{"D", 8}, {"L", 1 << 21}}, 1, GetParam(), {{"dtype", "f32"}}));
  build(candidates({{"D", 8}, {"L", 1024}}, 1, GetParam()), 1);
  EXPECT_EQ(names.size(), 16U);
}

}  // namespace
}  // namespace shapejit::testing
