// What must hold for all built-in operators, and needs only their planners.
#include "core/text.hpp"
#include "op/declaration.hpp"
#include "support/backends.hpp"

namespace shapejit::testing {
namespace {

// Every combination of the values in "K=7|128 dtype=bf16|f32", on top of `base`.
std::vector<Shape> combinations_over(const Shape& base, std::string_view keys) {
  std::vector<Shape> shapes{base};
  for (const std::string& word : detail::split(keys, ' ')) {
    const std::size_t equals = word.find('=');
    for (const Shape& shape : std::exchange(shapes, {})) {
      for (const std::string& value : detail::split(word.substr(equals + 1), '|'))
        shapes.emplace_back(shape)[word.substr(0, equals)] = value;
    }
  }
  return shapes;
}

// The keys that a kernel's shared memory grows with, up to and past where each planner changes its method.
std::vector<Shape> shapes_that_want_shared_memory(const AnyOperator& op, int ranks) {
  const std::string convolution = "D=256 L=131072 K=7|128|256|2048|4096|8192|131072 dtype=bf16|f32";
  const std::string mixer = "D=4096 L=8192 F=4 G=4096|256 dtype=bf16|f32";
  const std::multimap<std::string, std::string> sweeps{
      {"gather_linear", "B=1|32|64|4096 H=8|8192 K=64|4096|65536 dtype=bf16|f32"},
      {"hyena_conv", convolution},
      {"hyena_conv", "D=256 L=1024|4096|8192|16384|32768 dtype=bf16|f32"},
      {"hyena_conv",
       "D=256 L=512|4096 K=7|32|128|256 dtype=bf16|f32 x1.strides=1,3,768 x2.strides=1,3,768 v.strides=1,3,768"},
      {"hyena_conv_backward", convolution},
      {"hyena_conv_backward", "D=256 L=1024|4096|8192|16384|32768 dtype=bf16|f32"},
      {"hyena_mixer", mixer + " K=7|32|129"},
      {"hyena_mixer", "D=64|4096 L=8192 F=4 K=16|32 modal=true dtype=bf16|f32"},
      {"hyena_mixer_backward", mixer + " K=7|32|129"},
      {"hyena_mixer_backward", "D=64|4096 L=8192 F=4 K=16|32 modal=true dtype=bf16|f32"},
      {"fill_holes", "H=128|288|384|512|1024 W=288|512"}};
  std::vector<Shape> shapes{op.sample_shape(ranks)};
  for (auto [each, end] = sweeps.equal_range(op.name()); each != end; ++each) {
    for (Shape& shape : combinations_over(shapes[0], each->second)) shapes.push_back(std::move(shape));
  }
  return shapes;
}

TEST(EveryOperator, HasOnlyPlansThatFitTheArchitecturesSharedMemory) {
  // For one block, from the CUDA programming guide's table of compute capabilities.
  const std::map<int, std::size_t> kibibytes{{80, 163}, {86, 99}, {89, 99}, {90, 227}, {100, 227}, {120, 99}};
  std::size_t most = 0;
  for (const Operator* op : operators()) {
    const detail::Planner& planner = *op->planner;
    std::map<std::string, std::string> problems;  // each with a shape that has it
    for (int ranks = 1; ranks <= (op->signature->collective ? 2 : 1); ++ranks) {
      for (const Shape& shape : shapes_that_want_shared_memory(*op, ranks)) {
        const std::string problem = planner.problem_from_shape(shape, ranks);
        const std::string words = ::testing::PrintToString(shape);
        problems.emplace(problem, words);
        for (const std::string& variant : planner.generic_variants(problem)) problems.emplace(variant, words);
      }
    }
    for (const auto& [problem, words] : problems) {
      for (const auto& [sm, limit] : kibibytes) {
        for (const detail::Plan& plan : planner.plans(problem, {.sm = sm})) {
          for (const detail::Step& step : plan.steps) {
            const auto* kernel = std::get_if<detail::KernelStep>(&step);
            if (kernel == nullptr) continue;
            EXPECT_LE(kernel->shared_bytes, limit << 10)
                << op->name << " " << words << ": " << plan.name << " on sm_" << sm;
            most = std::max(most, kernel->shared_bytes);
          }
        }
      }
    }
  }
  EXPECT_GT(most, 163U << 10) << "the shapes are too small to tell the architectures apart";
}

TEST(EveryOperator, HasASampleShapeThatCrossesAnyNumberOfRanks) {
  for (const Operator* each : operators()) {
    const AnyOperator op(*each);
    if (!op.signature().collective) continue;
    for (const int ranks : {2, 3, 7, 8, 24, 64})
      EXPECT_GT(op.explain(op.sample_shape(ranks), ranks, "sm_80").at(0).bytes_to_peers, 0)
          << op.name() << ", " << ranks;
  }
  EXPECT_THAT(error_of(ErrorKind::argument, [] { std::ignore = AnyOperator(*operators()[0]).sample_shape(0); }),
              HasSubstr("ranks is 0"));
}

}  // namespace
}  // namespace shapejit::testing
