// Threads that share a stream each hear of their own malformed prompts.
#include <thread>

#include "ops/rope_index/prompt.hpp"

namespace shapejit::testing {
namespace {

struct RopeThreads : OnBoth {
  static Prompts one_image(bool truncated) {
    Prompts prompts = Prompts(40).text(3).image(2, 2).end_row();
    if (truncated) prompts.images[1] = 8;
    return prompts;
  }

  // Runs `first` on another thread, `between` on this one, and then `last` on the other.
  static void interleave(const std::function<void()>& first, const std::function<void()>& between,
                         const std::function<void()>& last) {
    std::promise<void> first_done, between_done;
    const std::jthread other([&] {
      first();
      first_done.set_value();
      between_done.get_future().wait();
      last();
    });
    first_done.get_future().wait();
    between();
    between_done.set_value();
  }

  void expect_fault() {
    EXPECT_THAT(error_of(ErrorKind::argument, [&] { engine.check(); }), HasSubstr("row 0, block 0"));
  }
};
SHAPEJIT_ON_BOTH(RopeThreads);

TEST_P(RopeThreads, AnotherThreadsCallsAndChecksLeaveAFaultToItsOwner) {
  const RopeTrial bad(engine, one_image(true));
  RopeTrial good(engine, one_image(false));
  interleave([&] { rope_index(engine, bad.call); },
             [&] {
               EXPECT_TRUE(good.runs_right());
               good.call.check = true;
               EXPECT_NO_THROW(rope_index(engine, good.call));
             },
             [&] { expect_fault(); });
  EXPECT_NO_THROW(engine.check());
}

TEST_P(RopeThreads, AThreadThatOnlyChecksHearsOfAnyFaultAndHidesNone) {
  const RopeTrial bad(engine, one_image(true));
  interleave([&] { rope_index(engine, bad.call); }, [&] { expect_fault(); }, [&] { expect_fault(); });
  EXPECT_NO_THROW(engine.check());
}

TEST_P(RopeThreads, TheFaultOfAThreadThatHasEndedIsNotLost) {
  const RopeTrial bad(engine, one_image(true));
  RopeTrial good(engine, one_image(false));
  std::thread([&] { rope_index(engine, bad.call); }).join();
  good.call.check = true;
  for (int i = 0; i < 3; ++i) std::thread([&] { EXPECT_NO_THROW(rope_index(engine, good.call)); }).join();
  good.call.check = false;
  rope_index(engine, good.call);
  expect_fault();
}

TEST_P(RopeThreads, ACallThatChecksThrowsItsOwnFault) {
  RopeTrial bad(engine, one_image(true));
  bad.call.check = true;
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { rope_index(engine, bad.call); }), HasSubstr("row 0, block 0"));
  EXPECT_NO_THROW(engine.check());
}

}  // namespace
}  // namespace shapejit::testing
