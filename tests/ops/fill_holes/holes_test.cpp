// Each shape is run by name on noise, and held against the host reference.
#include "support/backends.hpp"
#include "support/listed.hpp"

namespace shapejit::testing {
namespace {

struct Holes : OnBoth {};
SHAPEJIT_ON_BOTH(Holes);

TEST_P(Holes, BothMethodsMatchTheReferenceOnAView) {
  const ShapeList list = ShapeList::parse(R"({"op": "fill_holes", "N": [0, 3], "H": 13, "W": 67, "dtype": "f16",
      "max_area": [-1, 3, 1000], "masks.strides": "1000,1,14"})",
                                          "test");
  for (const char* plan : {"whole", "generic"}) {
    Engine preferring = engine_with_plan(plan);
    for (const ListedShape& problem : list.shapes())
      EXPECT_TRUE(runs_right(preferring, problem)) << plan << ::testing::PrintToString(problem.shape);
    EXPECT_GT(served_by(preferring, plan), 0);
  }
}

}  // namespace
}  // namespace shapejit::testing
