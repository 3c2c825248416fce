// An engine keeps a bounded number of plans and kernels, and never releases one that can still be launched.
#include <malloc.h>

#include <fstream>
#include <thread>

#include "ops/gather_linear/trial.hpp"
#include "support/small_kernel.hpp"

namespace shapejit::testing {
namespace {

struct Retention : OnBoth {
  [[nodiscard]] Engine limited_to(std::size_t limit) const {
    Options options = options_for(backend);
    options.loaded_limit = limit;
    return Engine(options);
  }

  static std::uint64_t reads(const Engine& of) { return of.stats().compiles + of.stats().disk_hits; }

  // Each has a kernel of its own.
  static LinearShape nth_shape(std::int64_t n) { return {1, 1, 8, 8 + n}; }
};
SHAPEJIT_ON_BOTH(Retention);

TEST_P(Retention, TheLeastRecentlyUsedPlansGoAndComeBackFromDisk) {
  Engine small = limited_to(2);
  const LinearTrial busy(small, nth_shape(0), 1);
  for (int n = 1; n < 7; ++n) {
    EXPECT_TRUE(busy.runs_right());
    EXPECT_TRUE(LinearTrial(small, nth_shape(n), 1).runs_right());
    EXPECT_EQ(small.plans().size(), 2U);
  }
  EXPECT_EQ(reads(small), 7U);
  const std::uint64_t compiles = small.stats().compiles;
  EXPECT_TRUE(LinearTrial(small, nth_shape(1), 1).runs_right());
  EXPECT_EQ(reads(small), 8U);
  EXPECT_EQ(small.stats().compiles, compiles);
}

TEST_P(Retention, WhatAKernelOrAGraphHoldsStaysUntilThatIsGone) {
  Engine small = limited_to(1);
  const auto churn = [&] {
    for (int n = 1; n < 5; ++n) EXPECT_TRUE(LinearTrial(small, nth_shape(n), 1).runs_right());
  };
  const auto held = small.compile<void(int*)>(spec_with(1));
  const OwnedStream stream(small);
  const Buffer stored(small, sizeof(int));
  const LinearTrial trial(small, nth_shape(0), 1, {}, nullptr, stream);
  Graph graph = stream.capture([&] {
    trial.call();
    small.compile<void(int*)>(spec_with(2))({.stream = stream}, stored.data<int>());
  });
  churn();
  EXPECT_EQ(stored_by(small, held), 1);
  graph(stream);
  EXPECT_TRUE(trial.is_right());
  int value = 0;
  stored.download(std::as_writable_bytes(std::span(&value, 1)), stream);
  EXPECT_EQ(value, 2);

  const auto is_read_again = [&] {
    const std::uint64_t before = reads(small);
    small.compile<void(int*)>(spec_with(2));
    return reads(small) > before;
  };
  EXPECT_FALSE(is_read_again());
  graph = nullptr;
  std::this_thread::sleep_for(std::chrono::milliseconds(100));  // the driver reports a graph's end from a thread
  churn();
  EXPECT_TRUE(is_read_again());
}

TEST_P(Retention, ThreadsGetRightResultsWhileTheirPlansAreReleased) {
  Engine small = limited_to(1);
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int thread = 0; thread < 3; ++thread) {
    threads.emplace_back([&, thread] {
      const OwnedStream stream(small);
      for (int call = 0; call < 40; ++call)
        EXPECT_TRUE(LinearTrial(small, nth_shape((call / 2 + thread) % 5), 1, {}, nullptr, stream).runs_right());
    });
  }
}

TEST_P(Retention, ALimitBelowOneIsRefused) {
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { std::ignore = limited_to(0); }), HasSubstr("at least 1"));
  const ScopedVariable limit("SHAPEJIT_LOADED_LIMIT", "many");
  EXPECT_THAT(error_of(ErrorKind::argument, [] { Engine(); }), HasSubstr("SHAPEJIT_LOADED_LIMIT is 'many'"));
}

double resident_mebibytes() {
  ::malloc_trim(0);
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(::sysconf(_SC_PAGESIZE)) / (1 << 20);
}

using RetentionOnGpu = OnGpu;

TEST_F(RetentionOnGpu, HostMemoryIsFlatOverTenTimesTheLimit) {
  constexpr int kLimit = 32, kShapes = 12 * kLimit, kCompilers = 12;
  const auto shape_of = [](int n) { return LinearShape{1, 1, 8, 8 + n}; };
  const auto run = [&](Engine& on, int first, int last, int step) {
    for (int n = first; n < last; n += step) EXPECT_TRUE(LinearTrial(on, shape_of(n), 1).runs_right());
    return resident_mebibytes();
  };
  {
    std::vector<std::jthread> compilers;
    compilers.reserve(kCompilers);
    for (int i = 0; i < kCompilers; ++i) compilers.emplace_back([&, i] { run(engine, i, kShapes, kCompilers); });
  }
  const auto growth_under = [&](std::size_t limit) {
    Options options = options_for(backend);
    options.loaded_limit = limit;
    Engine limited(options);
    const double settled = run(limited, 0, 2 * kLimit, 1);
    const double growth = run(limited, 2 * kLimit, kShapes, 1) - settled;
    std::cout << detail::text("a limit of {}: {:.2f} MiB more after {} more shapes\n", limit, growth, 10 * kLimit);
    return growth;
  };
  const double bounded = growth_under(kLimit);
  EXPECT_LT(bounded, 1);
  EXPECT_GT(growth_under(kShapes), 4 * std::max(bounded, 1.0));
}

}  // namespace
}  // namespace shapejit::testing
