#include <set>

#include "core/files.hpp"
#include "ops/gather_linear/trial.hpp"
#include "store/entry.hpp"

namespace shapejit::testing {
namespace {

// Sizes on both sides of the tile widths, with H both a multiple of a chunk and not.
std::vector<LinearShape> random_shapes(std::size_t count) {
  std::mt19937_64 random(20261225);
  const auto up_to = [&](std::uint64_t most) { return static_cast<std::int64_t>(1 + random() % most); };
  std::vector<LinearShape> shapes(count);
  for (std::size_t i = 0; i < count; ++i) {
    shapes[i] = {.r = up_to(8),
                 .b = up_to(i % 4 == 3 ? 70 : 32),
                 .h = i % 2 == 0 ? 8 * up_to(12) : up_to(70),
                 .k = up_to(90),
                 .dtype = kFloatTypes.at(i % 3),
                 .bias = i % 5 != 0};
  }
  return shapes;
}

constexpr std::size_t kShapes = 12;

KernelSpec default_kernel(const LinearShape& shape, const char* arch, int ranks = 1) {
  return find_operator("gather_linear").explain(shape.keys(), ranks, arch).at(0).steps.at(0).kernel.value();
}

std::string cubin_of(const KernelRecord& record) {
  return detail::decode_entry(record.key, detail::read_file(record.path).value()).value().image;
}

class EachArchitecture : public ::testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, EachArchitecture, ::testing::Values("sm_80", "sm_90", "sm_100"),
                         [](const auto& run) { return run.param; });

TEST_P(EachArchitecture, AnotherShapeGivesAnotherCubinAndTheSameShapeCompilesOnce) {
  const Options options{.cache_dir = fresh_folder()};
  Engine engine(options);
  std::set<std::string> cubins;
  for (const LinearShape& shape : random_shapes(kShapes)) {
    const KernelRecord record = engine.build(default_kernel(shape, GetParam()), GetParam());
    EXPECT_EQ(record.arch, GetParam());
    EXPECT_THAT(record.path, HasSubstr(detail::text("/{}/gather_linear.linear-T={}-kR={}-", GetParam(),
                                                    to_string(shape.dtype), shape.r)));
    EXPECT_TRUE(cubin_of(record).starts_with("\177ELF"));
    cubins.insert(cubin_of(record));
  }
  EXPECT_EQ(cubins.size(), kShapes);

  Engine later(options);
  for (const LinearShape& shape : random_shapes(kShapes)) {
    engine.build(default_kernel(shape, GetParam()), GetParam());
    later.build(default_kernel(shape, GetParam()), GetParam());
  }
  EXPECT_EQ(engine.stats().compiles, kShapes);
  EXPECT_EQ(later.stats().compiles, 0U);
  EXPECT_EQ(later.stats().disk_hits, kShapes);
}

TEST_P(EachArchitecture, EveryKernelOfEveryCandidateCompiles) {
  Engine engine(options_for(Backend::cuda));
  std::set<std::string> names;
  for (const int ranks : {1, 3}) {
    const LinearShape shape{.r = 3, .b = 5, .h = 40, .k = 24, .dtype = DType::bf16};
    for (const PlanInfo& plan : find_operator("gather_linear").explain(shape.keys(), ranks, GetParam())) {
      for (const StepInfo& step : plan.steps) {
        if (step.kernel) names.insert(engine.build(*step.kernel, GetParam()).name);
      }
    }
  }
  EXPECT_THAT(names, ::testing::ElementsAre("gather_linear.copy", "gather_linear.gather", "gather_linear.linear"));
}

TEST(LinearPlans, EachSizeAloneChangesTheKernel) {
  std::set<std::string> sources;
  for (const LinearShape& shape : std::vector<LinearShape>{kTinyShape,
                                                           {5, 12, 32, 56},
                                                           {4, 11, 32, 56},
                                                           {4, 12, 36, 56},
                                                           {4, 12, 32, 57},
                                                           {4, 12, 32, 56, DType::f16},
                                                           {4, 12, 32, 56, DType::f32, false}}) {
    EXPECT_EQ(default_kernel(shape, "sm_90").source, default_kernel(kTinyShape, "sm_90").source)
        << "one template serves all";
    EXPECT_TRUE(sources.insert(specialised_source(default_kernel(shape, "sm_90"))).second) << shape.name();
  }
}

using LinearShapes = OnBoth;
SHAPEJIT_ON_BOTH(LinearShapes);

TEST_P(LinearShapes, RandomShapesMatchTheReferenceAndCompileOnce) {
  Engine cold = cold_engine();
  const auto shapes = random_shapes(on_gpu() ? 5 * kShapes : kShapes);
  for (const LinearShape& shape : shapes) {
    LinearTrial trial(cold, shape, 1);
    EXPECT_TRUE(trial.runs_right());
    trial.refill(2);
    EXPECT_TRUE(trial.runs_right());
  }
  EXPECT_EQ(cold.stats().compiles, shapes.size());
  EXPECT_EQ(cold.stats().generic_launches, 0U);
}

TEST_P(LinearShapes, OneGenericKernelPerTypeAndLayoutServesEveryShape) {
  Engine generic = engine_with_plan("generic");
  std::uint64_t calls = 0;
  for (LinearShape shape : random_shapes(2 * kShapes)) {
    shape.bias = true;
    EXPECT_TRUE(LinearTrial(generic, shape, ++calls).runs_right());
  }
  EXPECT_EQ(generic.stats().generic_launches, calls);
  EXPECT_LE(generic.kernels().size(), 9U) << "three types, with x strided, both strided or neither";
}

// Shapes that reach the largest tiles and the smallest, sums of many rounds, and chunks that span several shards.
TEST_P(LinearShapes, EveryTilingMatchesTheReference) {
  Engine direct = engine_with_plan("direct");
  for (const LinearShape& shape : std::vector<LinearShape>{{1, 14, 32, 1800, DType::bf16},
                                                           {1, 30, 16, 1800, DType::f16},
                                                           {2, 100, 8, 900, DType::bf16},
                                                           {3, 3, 1504, 20, DType::f16},
                                                           {2, 1, 2048, 500, DType::bf16},
                                                           {3, 2, 1667, 9, DType::bf16},
                                                           {8, 9, 3, 200, DType::f16},
                                                           {1, 15, 8, 600},
                                                           {2, 1, 3000, 9},
                                                           {8, 3, 7, 30},
                                                           {3, 4, 900, 70}}) {
    EXPECT_TRUE(LinearTrial(direct, shape, 3).runs_right());
  }
}

}  // namespace
}  // namespace shapejit::testing
