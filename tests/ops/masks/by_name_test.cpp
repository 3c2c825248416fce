// The operators that sort objects. Each line is run by name, and held against the host reference.
#include "support/by_name.hpp"

#include <gmock/gmock.h>

#include <set>

#include "support/backends.hpp"
#include "support/listed.hpp"

namespace shapejit::testing {
namespace {

struct SortedMasks : OnBoth {};
SHAPEJIT_ON_BOTH(SortedMasks);

constexpr std::array kSortingLines{
    R"({"op": "nms_masks", "N": 135, "H": 6, "W": 10, "score_threshold": 9})",
    R"({"op": "suppress_shrunken", "N": 35, "H": 5, "W": 37, "height": 11, "width": 131, "prompts": true})",
    R"({"op": "render_masks", "N": 35, "H": 5, "W": 37, "height": 23, "width": 132, "prompts": true})"};

TEST_P(SortedMasks, EachRunsByNameAndItsReferenceNoticesAWrongResult) {
  for (const char* line : kSortingLines) {
    ListedShape problem = listed(line);
    const Operator& op = find_operator(problem.op);
    Arrays inputs;
    op.complete(problem.shape, inputs, 1);
    const Arrays results = run_by_name(engine, op, problem.shape, inputs);
    EXPECT_TRUE(op.verify(problem.shape, inputs, results, 0, 1).ok()) << line;
    for (const auto& [name, right] : results) {
      Arrays wrong = results;
      wrong.at(name).set(7, right.get(7) == 0 ? 1 : 0);
      EXPECT_FALSE(op.verify(problem.shape, inputs, wrong, 0, 1).ok()) << name;
    }
  }
}

TEST_P(SortedMasks, TheGenericPlanRendersIntoAnyView) {
  Engine generic = engine_with_plan("generic");
  ListedShape problem = listed(R"({"op": "render_masks", "N": 3, "H": 7, "W": 9, "height": 10, "width": 8})");
  const Operator& op = find_operator(problem.op);
  Arrays inputs;
  op.complete(problem.shape, inputs, 1);
  for (const View view : kViews) {
    const Placed masks(generic, inputs.at("masks"), view), scores(generic, inputs.at("scores"), view);
    const Placed rendered(generic, DType::boolean, {3, 10, 8}, view), boxes(generic, DType::i32, {3, 4}, view);
    const Placed areas(generic, DType::i64, {3}, view);
    render_masks(generic, {.masks = masks,
                           .height = 10,
                           .width = 8,
                           .scores = scores.tensor(),
                           .rendered = rendered,
                           .boxes = boxes,
                           .areas = areas});
    generic.check();
    const Arrays results{{"rendered", rendered.read()}, {"boxes", boxes.read()}, {"areas", areas.read()}};
    EXPECT_TRUE(op.verify(problem.shape, inputs, results, 0, 1).ok()) << static_cast<int>(view);
  }
}

TEST(SortedMaskPlans, EveryKernelCompilesForTheOldestArchitecture) {
  Engine engine(options_for(Backend::cuda));
  std::set<std::string> names;
  for (const char* line : kSortingLines) {
    const ListedShape problem = listed(line);
    const PlanInfo plan = find_operator(problem.op).explain(problem.shape, 1, "sm_80").at(0);
    for (const StepInfo& step : plan.steps) names.insert(engine.build(step.kernel.value(), "sm_80").name);
  }
  EXPECT_THAT(names,
              ::testing::ElementsAre("masks.boxes", "masks.conflicts", "masks.contest", "masks.greedy", "masks.pack",
                                     "masks.render", "masks.shares", "masks.sort", "masks.survey"));
}

}  // namespace
}  // namespace shapejit::testing
