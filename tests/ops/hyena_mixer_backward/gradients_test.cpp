// Each line is run by name, and its gradients are held against the host reference.
#include "support/backends.hpp"
#include "support/listed.hpp"
#include "support/placed.hpp"

namespace shapejit::testing {
namespace {

std::string mixer_gradient_line(const std::string& keys) { return R"({"op": "hyena_mixer_backward", )" + keys + "}"; }

std::vector<PlanInfo> mixer_gradient_plans(const std::string& keys, const char* arch = "sm_90") {
  const ListedShape problem = listed(mixer_gradient_line(keys));
  return find_operator(problem.op).explain(problem.shape, problem.ranks, arch);
}

void expect_mixer_gradients(Engine engine, const std::string& plan, std::initializer_list<const char*> lines) {
  for (const char* keys : lines) {
    const ShapeList list = ShapeList::parse(mixer_gradient_line(keys), "test");
    for (const ListedShape& problem : list.shapes())
      EXPECT_TRUE(runs_right(engine, problem)) << ::testing::PrintToString(problem.shape) << " on " << problem.ranks;
  }
  EXPECT_GT(served_by(engine, plan), 0);
}

using MixerGradients = OnBoth;
SHAPEJIT_ON_BOTH(MixerGradients);

TEST_P(MixerGradients, TheGenericPlanServesAnyTapsAndAnyChoiceOfGradients) {
  expect_mixer_gradients(
      engine_with_plan("generic"), "generic",
      {R"("D": 35, "L": [2, 70], "K": [1, 45], "F": [1, 4], "G": 5, "dtype": "f32", "mask": "u8", "featurizer_bias": true, "grad_z": [true, false])",
       R"("D": 3, "L": 60, "K": 5, "dtype": "f32", "grad_z": false, "grad_featurizer": false, "grad_filter": [true, false])"});
}

// With no featurizer to speak of, the result is gate * conv(key * value, taps).
TEST_P(MixerGradients, TheStructFillsOnlyWhatItIsGiven) {
  const auto floats = [&](const Dims& sizes, std::initializer_list<double> values) {
    Array array(DType::f32, sizes);
    for (std::int64_t i = 0; const double value : values) array.set(i++, value);
    return array;
  };
  Engine generic = engine_with_plan("generic");
  const Placed z(generic, floats({1, 2, 3}, {1, 2, 3, 4, 5, 6})), ones(generic, floats({3, 1}, {1, 1, 1}));
  const Placed taps(generic, floats({1, 2}, {1, 10})), grad_out(generic, floats({1, 2, 1}, {1, 2}));
  const Placed of_z(generic, DType::f32, {1, 2, 3}, View::reversed), of_taps(generic, DType::f32, {1, 2}, View::padded);
  HyenaMixerBackward call{.z = z,
                          .featurizer = ones,
                          .filter = taps,
                          .grad_out = grad_out,
                          .grad_z = of_z.tensor(),
                          .grad_filter = of_taps.tensor()};
  hyena_mixer_backward(generic, call);
  EXPECT_TRUE(same_bits(of_z.read(), floats({1, 2, 3}, {6, 243, 162, 180, 48, 40})));
  EXPECT_TRUE(same_bits(of_taps.read(), floats({1, 2}, {246, 48})));

  call.grad_residues = std::exchange(call.grad_filter, std::nullopt);
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { hyena_mixer_backward(generic, call); }),
              HasSubstr("grad_residues is asked for, but there is no residues"));
}

TEST(MixerGradientPlans, AGradientThatIsNotAskedForTakesNoStep) {
  const auto steps = [](const std::string& keys) {
    return mixer_gradient_plans(R"("D": 4096, "L": 8192, )" + keys).at(0).steps.size();
  };
  const std::string frozen = R"(, "grad_featurizer": false, "grad_filter": false, "grad_skip": false)";
  EXPECT_EQ(steps(R"("K": 7)"), 3U);
  EXPECT_EQ(steps(R"("K": 7)" + frozen), 2U);
  EXPECT_EQ(steps(R"("K": 128, "G": 256)"), 4U);
  EXPECT_EQ(steps(R"("K": 128, "G": 256, "grad_z": false, "grad_featurizer": false)"), 2U);
  EXPECT_EQ(steps(R"("K": 7, "grad_z": false)" + frozen), 0U);
}

TEST(MixerGradientPlans, EveryKernelFitsTheSmallestSharedMemory) {
  for (const char* keys : {R"("K": 32, "modal": true, "dtype": "f32")", R"("K": 9, "dtype": "f32")", R"("K": 129)"}) {
    for (const PlanInfo& plan :
         mixer_gradient_plans(R"("D": 60, "G": 3, "L": 99, "F": 4, )" + std::string(keys), "sm_89")) {
      for (const auto& step : plan.steps)
        EXPECT_LE(std::stoi(step.summary.substr(step.summary.find("threads, ") + 9)), 99 << 10) << step.summary;
    }
  }
}

// These have too many kernels to compile for the emulator.
using MixerGradientSweep = OnGpu;

TEST_F(MixerGradientSweep, Window) {
  expect_mixer_gradients(
      engine_with_plan("window"), "window",
      {R"("D": 40, "B": 2, "L": [0, 1, 17, 700], "K": 9, "G": 4, "F": 4, "mask": "bool", "featurizer_bias": true)",
       R"("D": 33, "L": 200, "K": [1, 32], "F": 1, "dtype": "f32", "flip_taps": true)",
       R"("D": 16, "B": 2, "L": 90, "K": 7, "z.strides": "-4320,-48,-1", "grad_z.strides": "4320,1,90")",
       R"("D": 10, "B": 2, "L": [0, 6, 12, 606], "K": 7, "mask": "bool", "zigzag": [true, false], "ranks": 3, "heap_bytes": 4096)"});
}

TEST_F(MixerGradientSweep, Toeplitz) {
  expect_mixer_gradients(
      engine_with_plan("toeplitz"), "toeplitz",
      {R"("D": 64, "L": [3, 50, 3001], "K": 128, "G": 2)",
       R"("D": 40, "B": [0, 2], "L": [3, 130], "K": 18, "G": 2, "dtype": "f16")",
       R"("D": 64, "L": 300, "K": 40, "G": 2, "grad_z": false, "grad_featurizer": false, "filter_dtype": "f32")",
       R"("D": 120, "L": 290, "K": 129, "G": 8, "F": 4, "filter_dtype": "f32", "mask": "f16", "featurizer_bias": true)",
       R"("D": 32, "L": [6, 120, 1002], "K": 128, "G": 1, "zigzag": [true, false], "ranks": 3)"});
}

TEST_F(MixerGradientSweep, Direct) {
  expect_mixer_gradients(engine_with_plan("direct"), "direct",
                         {R"("D": 40, "L": [5, 1500], "K": [33, 300], "G": [1, 40], "dtype": "f32")",
                          R"("D": 3, "L": [8, 400], "K": 150, "F": 2, "zigzag": [true, false], "ranks": 2)"});
}

TEST_F(MixerGradientSweep, Scan) {
  expect_mixer_gradients(
      engine_with_plan("scan"), "scan",
      {R"("D": 40, "L": [0, 1, 49, 4700], "K": 16, "modal": true)",
       R"("D": 5, "B": 2, "L": 333, "K": 32, "G": 1, "F": 4, "modal": true, "dtype": "f32", "mask": "u8", "featurizer_bias": true, "grad_filter": false)",
       R"("D": 10, "B": 2, "L": [0, 6, 12402], "K": 4, "modal": true, "dtype": "f32", "zigzag": [true, false], "ranks": 3)"});
}

TEST_F(MixerGradientSweep, ABundleOfOneShapeServesOthersWithNoCompiler) {
  Options options = options_for(backend);
  options.bundles = {bundle_of(engine, mixer_gradient_line(R"("D": 32, "L": 64, "K": 7)"))};
  options.cache_dir = fresh_folder();
  options.jit = Jit::off;
  expect_mixer_gradients(
      Engine(options), "generic",
      {R"("D": 32, "L": [1, 90, 3200], "K": [7, 12], "modal": [false, true], "grad_z": [true, false])"});
}

}  // namespace
}  // namespace shapejit::testing
