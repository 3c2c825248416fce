// Users' operators from C++. tests/python/test_operator.py has the signatures and the checks.
#include "support/backends.hpp"
#include "support/placed.hpp"

namespace shapejit::testing {
namespace {

using Defined = OnBoth;

// STEP=1 is wrong.
OperatorSpec shifting() {
  return {.name = "test.shift",
          .signature = "by: int, x: f32[..., n, H], bias?: f32[H] -> y: f32[..., n, H]",
          .kernel = {.source = R"(
            __global__ void __launch_bounds__(64) shift(int by, const float* x, const float* bias, float* y) {
              const int at = blockIdx.x * H + threadIdx.x;
              y[at] = x[at] + by * (STEP / 2) + (bias != nullptr ? bias[threadIdx.x] : 0);
            })",
                     .entry = "shift"},
          .grid = "n",
          .block = "H",
          .tune = {{"STEP", {2, 1}}},
          .reference = [](const Arrays& inputs, const std::map<std::string, double>& scalars, Arrays& results) {
            Array& y = results.at("y");
            for (std::int64_t i = 0; i < y.elements(); ++i) {
              const double bias = inputs.contains("bias") ? inputs.at("bias").get(i % y.sizes()[1]) : 0;
              y.set(i, inputs.at("x").get(i) + scalars.at("by") + bias);
            }
          }};
}

Array filled_with_ones(const Dims& sizes) {
  Array ones(DType::f32, sizes);
  for (std::int64_t i = 0; i < ones.elements(); ++i) ones.set(i, 1);
  return ones;
}

TEST_P(Defined, ACallTakesItsOperandsInTheSignaturesOrder) {
  define(engine, shifting());
  const AnyOperator shift = engine.op("test.shift");
  const Placed x(engine, filled_with_ones({2, 3, 5})), bias(engine, filled_with_ones({5})),
      y(engine, DType::f32, {2, 3, 5});
  EXPECT_EQ(shift.bind({4, x.tensor(), std::nullopt}).output(3).sizes, Dims({2, 3, 5}));
  const OwnedStream stream(engine);
  shift(engine, {4, x.tensor(), std::nullopt, y.tensor()}, stream);
  engine.check(stream);
  EXPECT_EQ(y.read().get(29), 5);
  stream.capture([&] { shift(engine, {-4, x.tensor(), bias.tensor(), y.tensor()}, stream); })(stream);
  engine.check(stream);
  EXPECT_EQ(y.read().get(29), -2);

  const auto refusal = [&](std::initializer_list<Operand> operands) {
    return error_of(ErrorKind::argument, [&] { shift(engine, operands); });
  };
  EXPECT_THAT(refusal({0.5, x.tensor(), std::nullopt, y.tensor()}), HasSubstr("by is a float, but must be an integer"));
  EXPECT_THAT(refusal({1LL << 31, x.tensor(), std::nullopt, y.tensor()}), HasSubstr("by is 2147483648"));
  EXPECT_THAT(refusal({1, x.tensor(), std::nullopt}), HasSubstr("y has not been set"));
  EXPECT_THAT(refusal({1, 2, 3, 4, 5}), HasSubstr("it takes 4 operands"));
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { std::ignore = engine.op("test.shif"); }),
              HasSubstr("did you mean test.shift"));
}

TEST_P(Defined, TuningHoldsEachCandidateToTheReference) {
  Engine fresh = cold_engine();
  OperatorSpec spec = shifting();
  std::ranges::reverse(spec.tune[0].values);
  const AnyOperator shift(spec);
  const Placed x(fresh, filled_with_ones({2, 3, 5})), y(fresh, DType::f32, {2, 3, 5});
  Tuning tuning;
  EXPECT_THAT(stderr_of([&] { tuning = tune(fresh, shift.bind({4, x.tensor()})); }), HasSubstr("STEP=1 is rejected"));
  EXPECT_EQ(tuning.winner, "STEP=2");

  Engine later(fresh.options());
  shift(later, {4, x.tensor(), std::nullopt, y.tensor()});
  later.check();
  EXPECT_EQ(y.read().get(0), 5);
}

TEST_P(Defined, ABundleServesItByNameAndOtherSizesByItsGenericPlan) {
  const std::filesystem::path folder = fresh_folder();
  Options tracing = options_for(backend);
  tracing.trace = folder / "shapes.jsonl";
  Engine traced(tracing);
  const Placed ones(engine, filled_with_ones({3, 5})), sums(engine, DType::f32, {3, 5});
  define(traced, shifting())(traced, {1, ones.tensor(), std::nullopt, sums.tensor()});
  traced.check();
  precompile(
      traced,
      {.shapes = ShapeList::read(*tracing.trace), .archs = {engine.device_info().arch}, .output = folder / "bundle"});

  Engine serving({.cache_dir = folder / "empty", .device = backend, .bundles = {{folder / "bundle"}}, .jit = Jit::off});
  const AnyOperator shift = serving.op("test.shift");
  for (const std::int64_t width : {5, 37}) {
    const Placed x(serving, filled_with_ones({9, width})), y(serving, DType::f32, {9, width});
    stderr_of([&] { shift(serving, {6, x.tensor(), std::nullopt, y.tensor()}); });
    serving.check();
    const Array results = y.read();
    for (std::int64_t i = 0; i < results.elements(); ++i) ASSERT_EQ(results.get(i), 7) << i;
    EXPECT_EQ(serving.stats().generic_launches, width == 5 ? 0U : 1U);
  }
  EXPECT_EQ(serving.stats().compiles, 0U);
}

SHAPEJIT_ON_BOTH(Defined);

}  // namespace
}  // namespace shapejit::testing
