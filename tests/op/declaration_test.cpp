// What follows from a declaration alone, shown on operators that exist only here.
#include "op/comparison.hpp"
#include "op/declare.hpp"
#include "ops/gather_linear/operator.hpp"
#include "support/backends.hpp"
#include "support/by_name.hpp"

namespace shapejit::testing {
namespace {

using namespace detail;

// total += by * x, with a thread for each element and no loop.
struct Accumulate {
  Tensor x, total;
  float by;
  Tensor before;
};

struct AccumulateArgs {
  const float* x;
  float *total, *before;
  float by;
  std::int64_t count;
};

Plan accumulation() {
  constexpr const char* kSource = R"(
    __global__ void accumulate(const float* x, float* total, float* before, float by, long long count) {
      const long long i = blockIdx.x * 2LL + threadIdx.x;
      if (i < count) total[i] = (before[i] = total[i]) + by * x[i];
    })";
  using Args = AccumulateArgs;
  return {.name = "plain",
          .steps = {KernelStep{.spec = {.source = kSource, .entry = "accumulate"},
                               .blocks = in_field(&Args::count, 2),
                               .threads = 2,
                               .arguments = {&Args::x, &Args::total, &Args::before, &Args::by, &Args::count}}}};
}

char prepare_accumulation(const Accumulate& call, const RankInfo& /*ranks*/, AccumulateArgs& args) {
  const auto floats = [](const Tensor& tensor) { return static_cast<float*>(tensor.data()); };
  args = {floats(call.x), floats(call.total), floats(call.before), call.by, call.x.elements()};
  return 0;
}

Verdict compare_accumulation(const Keys& keys, const Arrays& inputs, const Arrays& results) {
  Array total = inputs.at("total");
  for (std::int64_t i = 0; i < total.elements(); ++i)
    total.set(i, total.get(i) + keys.real("by") * inputs.at("x").get(i));
  return compare_exactly(results, {{"total", total}, {"before", inputs.at("total")}});
}

Declare<Accumulate> accumulating(const std::string& keys, const std::string& x, const std::string& before) {
  return Declare<Accumulate>("accumulate", keys)
      .in(&Accumulate::x, x)
      .updated(&Accumulate::total, "total: like x")
      .in(&Accumulate::by, "by")
      .out(&Accumulate::before, before)
      .planner(
          prepare_accumulation, +[](const char&, Arch) { return std::vector{accumulation()}; },
          +[](const char&) { return std::vector<char>(); })
      .reference(compare_accumulation);
}

const Declaration& accumulate_declaration() {
  static const Declaration& made = accumulating("N by=2", "x: f32[N]", "before: f32[N]").done();
  return made;
}

// out = (x @ first.T) @ second.T, from two of gather_linear's plans.
struct TwoLayers {
  Tensor x, first, second, out;
};

struct TwoProblems {
  linear::Problem first, second;
};

struct TwoArgs {
  linear::LaunchArgs first, second;
};

TwoProblems prepare_layers(const TwoLayers& call, const RankInfo& ranks, TwoArgs& args, Temporaries& temporaries) {
  const Tensor hidden = temporaries.make(DType::f32, {1, call.x.sizes()[1], call.first.sizes()[0]});
  const Tensor rows(hidden.data(), DType::f32, {hidden.sizes()[1], hidden.sizes()[2]}, hidden.device());
  return {linear::prepare({.x = call.x, .weight = call.first, .out = rows}, ranks, args.first),
          linear::prepare({.x = hidden, .weight = call.second, .out = call.out}, ranks, args.second)};
}

std::vector<Plan> layer_plans(const TwoProblems& problem, Arch arch) {
  const auto library = [arch](const linear::Problem& of) {
    const std::vector<Plan> all = linear::plans(of, arch);
    return *std::ranges::find(all, "library", &Plan::name);
  };
  Plan direct{.name = "direct"}, libraries{.name = "library"};
  direct.append(linear::plans(problem.first, arch).at(0), &TwoArgs::first);
  direct.append(linear::plans(problem.second, arch).at(0), &TwoArgs::second);
  libraries.append(library(problem.first), &TwoArgs::first);
  libraries.append(library(problem.second), &TwoArgs::second);
  return {direct, libraries};
}

Verdict compare_layers(const Keys& keys, const Arrays& inputs, const Arrays& results) {
  RelativeError error(DType::f32);
  const std::int64_t width = keys["H"], hidden = keys["M"], outputs = keys["K"];
  for (std::int64_t i = 0; i < results.at("out").elements(); ++i) {
    double sum = 0;
    for (std::int64_t j = 0; j < hidden * width; ++j) {
      sum += inputs.at("x").get(i / outputs * width + j % width) * inputs.at("first").get(j) *
             inputs.at("second").get(i % outputs * hidden + j / width);
    }
    error.add(results.at("out").get(i), sum);
  }
  return {.error = error.value(), .tolerance = 1e-6};
}

const Operator& two_layers() {
  static const Declaration& made =
      Declare<TwoLayers>("two_layers", "B H M K")
          .in(&TwoLayers::x, "x: f32[1, B, H]")
          .in(&TwoLayers::first, "first: f32[M, H]")
          .in(&TwoLayers::second, "second: f32[K, M]")
          .out(&TwoLayers::out, "out: f32[B, K]")
          .planner(
              prepare_layers, layer_plans, +[](const TwoProblems&) { return std::vector<TwoProblems>(); })
          .reference(compare_layers)
          .done();
  return made.op;
}

bool runs_right_by_name(Engine& engine, const Operator& op, Shape shape, std::uint64_t seed) {
  Arrays inputs;
  op.complete(shape, inputs, seed);
  return op.verify(shape, inputs, run_by_name(engine, op, shape, inputs), 0, 1).ok();
}

using Declared = OnBoth;
SHAPEJIT_ON_BOTH(Declared);

TEST_P(Declared, AnArgumentIsUpdatedInPlace) {
  EXPECT_EQ(accumulate_declaration().op.keys, "N= [by=2]");
  EXPECT_TRUE(runs_right_by_name(engine, accumulate_declaration().op, {{"N", "7"}, {"by", "4"}}, 1));
}

TEST_P(Declared, ARepeatedCallFollowsItsAddressesAndScalarsAndIsCheckedAgainIfTheyOverlap) {
  const auto filled = [&](double value) {
    Array values(DType::f32, {3});
    for (std::int64_t i = 0; i < 3; ++i) values.set(i, value);
    return Placed(engine, values);
  };
  const Placed one = filled(1), ten = filled(10), total = filled(0), other = filled(0), before = filled(0);
  const auto add = [&](const Placed& x, const Placed& to, float by) {
    const Accumulate call{.x = x.tensor(), .total = to.tensor(), .by = by, .before = before.tensor()};
    queue(accumulate_declaration(), engine, &call, nullptr);
  };
  add(one, total, 1);
  add(ten, total, 1);
  add(ten, other, 1);
  add(one, total, 100);
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { add(total, total, 1); }), HasSubstr("total overlaps x"));
  engine.check();
  EXPECT_EQ(total.read().get(2), 111);
  EXPECT_EQ(other.read().get(2), 10);
  EXPECT_EQ(before.read().get(2), 11);
}

TEST_P(Declared, APlanHoldsThoseOfAnotherOperator) {
  const Shape shape{{"B", "3"}, {"H", "16"}, {"M", "24"}, {"K", "5"}};
  for (const char* plan : {"direct", "library"}) {
    Engine preferring = engine_with_plan(plan);
    for (const std::uint64_t seed : {1, 2})
      EXPECT_TRUE(runs_right_by_name(preferring, two_layers(), shape, seed)) << plan;
    EXPECT_EQ(preferring.plans().at(0).plan, plan);
  }
}

TEST(Declarations, StepsThatNeverMeetShareTheirScratch) {
  const std::vector<PlanInfo> plans =
      two_layers().explain({{"B", "4"}, {"H", "16"}, {"M", "32"}, {"K", "8"}}, 1, "sm_90");
  constexpr std::int64_t kHidden = 4 * 32 * sizeof(float), kOneLibraryWorkspace = 32 << 20;
  EXPECT_EQ(plans.at(0).workspace_bytes, kHidden);
  EXPECT_EQ(plans.at(1).workspace_bytes, kHidden + kOneLibraryWorkspace);
}

using DeclaredOnGpu = OnGpu;

TEST_F(DeclaredOnGpu, AGridIsNotCappedUnlessItsStepSaysSo) {
  EXPECT_TRUE(runs_right_by_name(engine, accumulate_declaration().op, {{"N", std::to_string((1 << 21) + 9)}}, 1));
}

TEST(Declarations, OneThatContradictsItselfIsRefusedWithTheReason) {
  for (const auto& [keys, x, before, reason] : std::vector<std::array<std::string, 4>>{
           {"N M", "x: f32[N]", "before: f32[M]", "no input before before gives M"},
           {"N n", "x: f32[N]", "before: f32[N]", "the key 'n' is there twice"},
           {"N", "x: f32[N]", "before: f32[N+]", "in 'N+'"},
           {"N", "x: f32[Q]", "before: f32[N]", "'Q' is neither a key nor an argument"},
           {"N", "x: flaot[N]", "before: f32[N]", "'flaot' is not a type"},
           {"N", "x?: f32[N]", "before: f32[N]", "exactly if its field is optional"},
           {"N", "x", "before: f32[N]", "x needs a type and axes"}}) {
    const std::string message =
        error_of(ErrorKind::argument, [declared = accumulating(keys, x, before)]() mutable { declared.done(); });
    EXPECT_THAT(message, AllOf(HasSubstr("the declaration of accumulate"), HasSubstr(reason)));
  }
  Declare<Accumulate> crowded = accumulating("N", "x: f32[N]", "before: f32[N]");
  for (int i = 0; i < 29; ++i) crowded.out(&Accumulate::before, text("copy{}: f32[N]", i));
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { crowded.done(); }), HasSubstr("33 arguments, but may have 1 to 32"));
}

TEST(Declarations, ACallFromASignatureNamesWhatIsMissing) {
  Call call(find_operator("mask_iou"));
  call.set_tensor(0, Tensor(nullptr, DType::f32, {3, 0}, Device::host()));
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { std::ignore = call.output(2); }), HasSubstr("b has not been set"));
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { call.set_integer(1, 3); }), HasSubstr("no argument 1 of this kind"));
  call.set_tensor(1, Tensor(nullptr, DType::u8, {5, 0}, Device::host()));
  EXPECT_EQ(call.output(2).sizes, (Dims{3, 5}));
}

}  // namespace
}  // namespace shapejit::testing
