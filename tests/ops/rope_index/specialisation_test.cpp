#include <set>

#include "ops/rope_index/prompt.hpp"
#include "support/by_name.hpp"

namespace shapejit::testing {
namespace {

const Operator& op() { return find_operator("rope_index"); }

// As the tool runs it: random inputs, against the library's plain reference.
bool matches_reference(Engine& engine, Shape shape, std::uint64_t seed) {
  Arrays inputs;
  op().complete(shape, inputs, seed);
  return op().verify(shape, inputs, run_by_name(engine, op(), shape, inputs), 0, 1).ok();
}

class RopeArchitectures : public ::testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, RopeArchitectures, ::testing::Values("sm_80", "sm_100"),
                         [](const auto& run) { return run.param; });

// With every constant set the other way than by default. The default's direct kernel then covers the other branches.
TEST_P(RopeArchitectures, EveryKernelOfEveryCandidateCompiles) {
  Engine engine(options_for(Backend::cuda));
  const Shape shape{{"B", "2"}, {"S", "99"}, {"convention", "qwen3-vl@5.17"}, {"mask", "bool"}, {"tables", "host"}};
  std::set<std::string> names;
  for (const PlanInfo& plan : op().explain(shape, 1, GetParam())) {
    for (const StepInfo& step : plan.steps) names.insert(engine.build(step.kernel.value(), GetParam()).name);
  }
  engine.build(op().explain({{"B", "2"}, {"S", "99"}}, 1, GetParam()).at(0).steps.at(0).kernel.value(), GetParam());
  EXPECT_THAT(names, ::testing::ElementsAre("rope_index.accumulate", "rope_index.direct", "rope_index.place",
                                            "rope_index.survey"));
}

TEST(RopePlans, LaunchesGrowWithTheBatchAndAllSizesShareSixKernels) {
  const auto first = [](std::int64_t rows, std::int64_t length) {
    return op().explain({{"B", std::to_string(rows)}, {"S", std::to_string(length)}}, 1, "sm_90").at(0);
  };
  EXPECT_EQ(first(1, 4096).steps.size(), 1U);
  EXPECT_EQ(first(1, 4096).workspace_bytes, 0);
  EXPECT_EQ(first(32, 8192).steps.size(), 2U);
  EXPECT_LT(first(32, 8192).workspace_bytes, 32 * 8192);
  EXPECT_EQ(first(1, 1 << 20).name, "scanned");

  std::set<std::string> sources;
  for (std::int64_t rows = 1; rows < 10000; rows *= 3) {
    for (std::int64_t length = 1; length < 3000000; length = 2 * length + 1) {
      for (const StepInfo& step : first(rows, length).steps) sources.insert(specialised_source(step.kernel.value()));
    }
  }
  EXPECT_EQ(sources.size(), 6U);
}

TEST(RopePlans, WhatCannotBeRunIsRefused) {
  const auto refusal = [](const Shape& shape, int ranks = 1) {
    return error_of(ErrorKind::argument, [&] { op().explain(shape, ranks, "sm_90"); });
  };
  EXPECT_THAT(refusal({{"B", "1"}, {"S", "4294967296"}}), HasSubstr("S must be at most"));
  EXPECT_THAT(refusal({{"B", "900"}, {"S", "9"}, {"tables", "host"}}), HasSubstr("a call can take 896"));
  EXPECT_THAT(refusal({{"B", "1"}, {"S", "9"}, {"convention", "llava"}}), HasSubstr("must be one of qwen2.5-vl, "));
  EXPECT_THAT(refusal({{"B", "1"}, {"S", "9"}}, 2), HasSubstr("it runs on one"));
}

TEST(RopeReference, AcceptsTheRightPositionsAndNoOthers) {
  const Prompts prompts = random_prompts(3, 500, 7);
  Arrays inputs{{"input_ids", array_of(prompts.ids, {3, 500})},
                {"attention_mask", array_of(prompts.mask, {3, 500})},
                {"image_grid_thw", array_of(prompts.images, {std::ssize(prompts.images) / 3, 3})},
                {"video_grid_thw", array_of(prompts.videos, {std::ssize(prompts.videos) / 3, 3})},
                {"second_per_grid_ts", seconds_of(prompts, DType::f32)}};
  Shape shape;
  op().complete(shape, inputs, 0);
  Longs positions;
  for (const Longs& axis : prompts.positions) positions.insert(positions.end(), axis.begin(), axis.end());
  Arrays outputs{{"positions", array_of(positions, {3, 3, 500})}, {"deltas", array_of(prompts.deltas, {3, 1})}};
  EXPECT_TRUE(op().verify(shape, inputs, outputs, 0, 1).ok());
  outputs.at("positions").set(4000, outputs.at("positions").get(4000) + 1);
  EXPECT_FALSE(op().verify(shape, inputs, outputs, 0, 1).ok());
}

using RopeShapes = OnEveryRopePlan;
SHAPEJIT_ON_BOTH(RopeShapes);

// Two presets between them set every rule, and so stand for all in the emulator.
TEST_P(RopeShapes, EveryConventionMatchesTheReference) {
  std::vector<std::string> names{"qwen2.5-vl@5.17", "qwen3-vl"};
  if (on_gpu()) names.insert(names.end(), {"qwen2.5-vl@4.57", "qwen2.5-vl@5.27", "qwen2-vl@5.17", "qwen3-vl@5.27"});
  for (const std::string& name : names) {
    for_each_plan([&](Engine& on) {
      Shape shape{{"convention", name}, {"tokens_per_second", "25"}, {"merge", "3"}};
      if (rope_convention(name).by_token_type) shape.emplace("types", "i32");
      for (const auto& [rows, length, videos] : {std::array{2, 700, 5}, {40, 20, 50}, {3, 3000, 4}, {2, 4000, 700}}) {
        shape["B"] = std::to_string(rows);
        shape["S"] = std::to_string(length);
        shape["videos"] = std::to_string(videos);
        EXPECT_TRUE(matches_reference(on, shape, 5)) << name << " S=" << length;
      }
    });
  }
}

TEST_P(RopeShapes, RandomSizesCompileFewKernelsAndKeepNoMemory) {
  std::size_t held = 0, most_held = 0;
  Options options = options_for(backend);
  options.allocator = [&](std::size_t bytes, Device /*device*/, Stream /*stream*/) {
    most_held = std::max(most_held, held += bytes);
    const Buffer buffer(engine, bytes);
    return std::shared_ptr<void>(buffer.data(), [&, buffer, bytes](void*) {
      engine.check();  // a buffer is not freed in stream order
      held -= bytes;
    });
  };
  Engine counted(options);
  const std::int64_t longest = on_gpu() ? 1 << 17 : 1 << 11;
  ASSERT_TRUE(RopeTrial(counted, random_prompts(8, longest, 2)).runs_right());
  const std::size_t after_largest = most_held;

  std::mt19937_64 random(3);
  for (int call = 0; call < (on_gpu() ? 1000 : 200); ++call) {
    const auto rows = static_cast<std::int64_t>(1 + random() % 7);
    const auto length = static_cast<std::int64_t>(1 + random() % (std::uint64_t{16} << random() % (on_gpu() ? 11 : 8)));
    ASSERT_TRUE(RopeTrial(counted, random_prompts(rows, length, 9, random())).runs_right());
  }
  EXPECT_LE(counted.kernels().size(), 6U);
  EXPECT_EQ(most_held, after_largest);
  EXPECT_EQ(held, 0U);
}

}  // namespace
}  // namespace shapejit::testing
