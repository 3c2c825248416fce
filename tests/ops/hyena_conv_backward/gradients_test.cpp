// Each shape is run by name, and its gradients are held against the host reference.
#include "support/backends.hpp"
#include "support/listed.hpp"

namespace shapejit::testing {
namespace {

std::string conv_backward_line(const std::string& keys) { return R"({"op": "hyena_conv_backward", )" + keys + "}"; }

PlanInfo conv_backward_plan(const std::string& keys, const char* arch = "sm_90") {
  const ListedShape problem = listed(conv_backward_line(keys));
  return find_operator(problem.op).explain(problem.shape, problem.ranks, arch).at(0);
}

void expect_conv_gradients_right(Engine engine, const std::string& plan, const std::string& keys) {
  const ShapeList list = ShapeList::parse(conv_backward_line(keys), "test");
  for (const ListedShape& problem : list.shapes())
    EXPECT_TRUE(runs_right(engine, problem)) << problem.ranks << " ranks, " << ::testing::PrintToString(problem.shape);
  EXPECT_GT(served_by(engine, plan), 0);
}

struct ConvGradients : OnBoth {
  void expect_right(const std::string& plan, const std::string& keys) {
    expect_conv_gradients_right(engine_with_plan(plan), plan, keys);
  }
};
SHAPEJIT_ON_BOTH(ConvGradients);

TEST_P(ConvGradients, AShortFilterTakesAnySizesAndStrides) {
  expect_right("generic", R"("D": 18, "G": 3, "B": [0, 2], "L": [0, 3, 555], "K": [0, 256], "flip_taps": true)");
  expect_right("generic", R"("D": 8, "L": 40, "K": 9, "bias": false, "x1.strides": "0,1,8", "x2.strides": "0,1,9",)"
                          R"( "v.offset": 2, "grad_out.strides": "0,1,40", "grad_v.strides": "0,1,8")");
}

TEST_P(ConvGradients, ALongFilterTakesAnySizesAndStrides) {
  expect_right("generic", R"("D": 3, "G": [1, 3], "B": [0, 2], "L": [301, 1100], "K": 700, "flip_taps": true)");
  expect_right("generic", R"("D": 2, "L": 2100, "x1.strides": "0,1,2", "grad_v.strides": "0,1,2", "grad_x2": false)");
  expect_right("generic", R"("D": 2, "L": 1100, "grad_x1": false, "grad_x2": false, "grad_v": false,)"
                          R"( "grad_h": [true, false])");
}

// Three ranks cut through filters, or leave one with no channel.
TEST_P(ConvGradients, RanksGetTheirShares) {
  const std::string ranks = R"("ranks": 3, "heap_bytes": 24576, "L": 300, "K": [7, 200], )";
  expect_right("fused", ranks + R"("D": [2, 10], "G": 2, "zigzag": [true, false])");
  expect_right("toeplitz",
               ranks + R"("D": 6, "G": 3, "sharded_filter": true, "grad_v": false, "grad_x2": [true, false])");
}

struct ConvGradientsOnGpu : OnGpu {};

TEST_F(ConvGradientsOnGpu, ABundleServesItsShapesAndAnyOthersOfTheirTypes) {
  const std::string own = R"("D": 6, "G": 3, "L": 3000, "K": 30)";
  Engine bundled({.cache_dir = fresh_folder(),
                  .device = backend,
                  .bundles = {{bundle_of(engine, conv_backward_line(own))}},
                  .jit = Jit::off});
  expect_conv_gradients_right(std::move(bundled), "toeplitz", R"("D": 6, "L": [3000, 70001], "K": [30, 300])");
}

TEST(ConvGradientPlans, AGradientThatIsNotAskedForTakesNoStepAndNoTraffic) {
  const std::string frozen = R"(, "grad_h": false, "grad_bias": false)";
  const std::string brief = R"("D": 4096, "L": 8192, "K": 7)", across = R"("D": 4096, "L": 8192, "ranks": 4)";
  EXPECT_EQ(conv_backward_plan(brief).steps.size(), 2U);
  EXPECT_EQ(conv_backward_plan(brief + frozen).steps.size(), 1U);
  EXPECT_EQ(conv_backward_plan(brief + frozen).workspace_bytes, 0);

  constexpr std::int64_t kLeaving = 4096 * 2048 * 2 / 4 * 3;  // of one of a rank's tensors
  EXPECT_EQ(conv_backward_plan(across).bytes_to_peers, 4 * kLeaving);
  EXPECT_EQ(conv_backward_plan(across + R"(, "grad_x1": false)").bytes_to_peers, 3 * kLeaving);
  EXPECT_EQ(conv_backward_plan(across + frozen + R"(, "grad_x1": false)").bytes_to_peers, 2 * kLeaving);
}

TEST(ConvGradientPlans, TheGradientOfABiasNeedsOne) {
  const auto plan = [] { conv_backward_plan(R"("D": 4, "L": 8, "bias": false, "grad_bias": true)"); };
  EXPECT_THAT(error_of(ErrorKind::argument, plan), HasSubstr("grad_bias is asked for, but there is no bias"));
}

}  // namespace
}  // namespace shapejit::testing
