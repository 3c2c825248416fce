// Which plan a shape gets. The expected ones were measured to be the fastest.
#include <set>

#include "ops/gather_linear/trial.hpp"

namespace shapejit::testing {
namespace {

PlanInfo default_plan(const LinearShape& shape, Shape views = {}, int ranks = 1) {
  views.merge(shape.keys());
  return find_operator("gather_linear").explain(views, ranks, "sm_90").at(0);
}

bool uses_tensor_cores(const LinearShape& shape, const Shape& views = {}) {
  const KernelSpec spec = default_plan(shape, views).steps.back().kernel.value();
  return std::get<bool>(std::ranges::find(spec.constants, "kTensorCores", &Constant::name)->value);
}

TEST(LinearPlans, LargeBatchesShareABoundedSetOfKernels) {
  std::set<std::string> sources;
  for (std::int64_t batch = 33; batch < 5000; batch += 37) {
    for (const StepInfo& step : default_plan({4, batch, 256, 1024, DType::bf16}).steps) {
      if (step.kernel) sources.insert(specialised_source(*step.kernel));
    }
  }
  EXPECT_LE(sources.size(), 4U);
}

TEST(LinearPlans, SmallBatchesAreOneLaunchAcrossRanksAndLargeOnesUseTheLibrary) {
  const PlanInfo small = default_plan({8, 12, 1024, 8192, DType::bf16}, {}, 8);
  EXPECT_EQ(small.steps.size(), 1U);
  EXPECT_EQ(small.workspace_bytes, 0);
  EXPECT_EQ(small.bytes_to_peers, 7 * 12 * 1024 * 2);
  EXPECT_EQ(default_plan({8, 2048, 1024, 4096, DType::bf16}).name, "library");
}

TEST(LinearPlans, TheLibraryTakesWhatOurKernelWouldRereadOrLeaveToFewBlocks) {
  EXPECT_EQ(default_plan({3, 4, 4096, 4096, DType::bf16}).name, "direct");
  EXPECT_EQ(default_plan({8, 12, 1024, 8192, DType::bf16}).name, "direct");
  EXPECT_EQ(default_plan({4, 32, 128, 1024, DType::bf16}).name, "direct");
  EXPECT_EQ(default_plan({4, 14, 72, 192, DType::f32}).name, "direct");
  EXPECT_EQ(default_plan({8, 32, 1024, 8192, DType::bf16}).name, "library");
  EXPECT_EQ(default_plan({8, 16, 1208, 1184, DType::f16}).name, "library");
  EXPECT_EQ(default_plan({1, 5, 1840, 9808, DType::f16}).name, "library");
  EXPECT_EQ(default_plan({8, 80, 99, 736, DType::bf16}, {}, 8).name, "direct") << "one launch exchanges and multiplies";
}

TEST(LinearPlans, AStridedXIsPackedIfManyBlocksWouldReadIt) {
  EXPECT_EQ(default_plan({3, 56, 416, 518}, {{"x.strides", "46592,832,2"}}).name, "packed");
  EXPECT_EQ(default_plan({2, 40, 283, 4885, DType::f16}).name, "packed");
  EXPECT_EQ(default_plan({8, 8, 35, 1040, DType::f16}).name, "direct");
}

TEST(LinearPlans, TheTensorCoresAreLeftOutWhereTheirTilesWouldBeFewOrEmpty) {
  EXPECT_TRUE(uses_tensor_cores({3, 4, 4096, 4096, DType::bf16}));
  EXPECT_TRUE(uses_tensor_cores({8, 12, 1024, 8192, DType::bf16}));
  EXPECT_TRUE(uses_tensor_cores({2, 1376, 80, 192, DType::bf16}));
  EXPECT_FALSE(uses_tensor_cores({4, 1, 664, 4383, DType::f16}));
  EXPECT_FALSE(
      uses_tensor_cores({2, 9, 3312, 19, DType::bf16}, {{"x.strides", "59616,6624,2"}, {"weight.strides", "13248,2"}}));
}

TEST(LinearPlans, TheLibraryGetsCopiesOnlyWhereTheyPay) {
  const auto copies = [](const LinearShape& shape, const Shape& views = {}) {
    const PlanInfo plan = default_plan(shape, views);
    EXPECT_EQ(plan.name, "library") << shape.name();
    return plan.steps.size() - 1;
  };
  EXPECT_EQ(copies({8, 3800, 904, 360, DType::bf16}, {{"x.strides", "3435200,1,3800"}}), 0U) << "x is column-major";
  EXPECT_EQ(copies({1, 4069, 6636, 104, DType::bf16}), 0U) << "x is large, and little used";
  EXPECT_EQ(copies({1, 104, 5760, 6998, DType::f16}), 0U) << "so are the weights";
  EXPECT_EQ(copies({1, 3992, 3095, 96, DType::f16}), 2U) << "an odd sum is too slow without";
  EXPECT_EQ(copies({1, 267, 6400, 5126, DType::bf16}), 3U) << "the weights, the bias and the output";
}

}  // namespace
}  // namespace shapejit::testing
