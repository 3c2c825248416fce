// jit=background and jit=off, and users' own kernels in the background.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <future>
#include <thread>

#include "cli/operands.hpp"
#include "core/text.hpp"
#include "jit/program.hpp"
#include "store/disk_cache.hpp"
#include "support/backends.hpp"
#include "support/listed.hpp"
#include "support/ranks.hpp"
#include "support/small_kernel.hpp"

namespace shapejit::testing {
namespace {

using detail::text;

struct NoStalls : OnBoth {
  [[nodiscard]] Engine engine_with(Jit jit, const std::vector<std::string>& bundles = {}) const {
    return Engine({.cache_dir = cache, .device = backend, .bundles = bundles, .jit = jit});
  }

  // Keeps the kernel from compiling while the result lives.
  [[nodiscard]] detail::FileLock hold_up(const KernelSpec& spec) const {
    const auto program = detail::make_program(spec, detail::parse_arch(engine.device_info().arch));
    return detail::DiskCache(cache, UINT64_MAX).lock({.arch = {}, .label = {}, .key = program.key}, [] {
      return true;
    });
  }

  // The cache then has the generic plan of this shape, and no other.
  void store_generic(const ListedShape& problem) const {
    Engine generic({.cache_dir = cache, .device = backend, .plan = "generic"});
    EXPECT_TRUE(runs_right(generic, problem));
  }

  std::filesystem::path cache = fresh_folder();
};

ListedShape linear_of(int k, int ranks = 1) {
  return listed(text(R"({{"op": "gather_linear", "R": 2, "B": 3, "H": 8, "K": {}, "ranks": {}}})", k, ranks));
}

TEST_P(NoStalls, EachOperatorAnswersFromItsGenericPlanUntilTheExactOneTakesOver) {
  const ShapeList list = ShapeList::parse(R"(
    {"op": "gather_linear", "R": 2, "B": 3, "H": 8, "K": 5, "ranks": 2}
    {"op": "rope_index", "B": 2, "S": 50}
    {"op": "suppress_masks", "N": 5, "H": 4, "W": 6}
    {"op": "hyena_conv", "D": 4, "L": 30, "K": 3})",
                                          "list");
  for (const ListedShape& problem : list.shapes()) {
    store_generic(problem);
    const PlanInfo exact =
        find_operator(problem.op).explain(problem.shape, problem.ranks, engine.device_info().arch).at(0);
    Engine running = engine_with(Jit::background);
    {
      const detail::FileLock held = hold_up(exact.steps.back().kernel.value());
      for (int call = 0; call < 3; ++call) EXPECT_TRUE(runs_right(running, problem)) << problem.op;
      EXPECT_EQ(running.stats().generic_launches, 3U * static_cast<unsigned>(problem.ranks));
      EXPECT_EQ(served_by(running, exact.name), 0);
    }
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    while (served_by(running, exact.name) == 0 && std::chrono::steady_clock::now() < deadline) {
      EXPECT_TRUE(runs_right(running, problem)) << problem.op;
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
    const auto before = running.stats().generic_launches;
    EXPECT_TRUE(runs_right(running, problem)) << problem.op;
    EXPECT_EQ(running.stats().generic_launches, before);
  }
}

TEST_P(NoStalls, WithNothingStoredOnlyTheFirstShapeWaits) {
  Engine running = engine_with(Jit::background);
  EXPECT_TRUE(runs_right(running, listed(R"({"op": "gather_masks", "N": 2, "H": 2, "W": 4})")));
  EXPECT_EQ(running.stats().generic_launches, 0U);
  running.wait_for_compiles();
  EXPECT_TRUE(runs_right(running, listed(R"({"op": "gather_masks", "N": 2, "H": 3, "W": 3})")));
  EXPECT_EQ(running.stats().generic_launches, 1U);
}

TEST_P(NoStalls, ACaptureGetsTheExactKernelWhetherOrNotTheShapeIsNew) {
  store_generic(linear_of(1));
  Engine running = engine_with(Jit::background);
  const OwnedStream stream(running);
  const Operator& op = find_operator("gather_linear");
  for (const bool seen : {false, true}) {
    ListedShape problem = linear_of(seen ? 6 : 7);
    Arrays inputs;
    op.complete(problem.shape, inputs, 1);
    cli::Operands operands(running, problem.shape, inputs, op.outputs(problem.shape, 0, 1), stream);
    EXPECT_TRUE(!seen || runs_right(running, problem));
    stream.capture([&] { op.call(running, problem.shape, operands.tensors(), nullptr, stream); })(stream);
    EXPECT_TRUE(op.verify(problem.shape, inputs, operands.download(stream), 0, 1).ok());
    EXPECT_EQ(running.stats().generic_launches, seen ? 1U : 0U);
  }
}

TEST_P(NoStalls, ManyThreadsMeetNewShapesAndTheirTakeovers) {
  store_generic(linear_of(1));
  Engine running = engine_with(Jit::background);
  std::vector<std::future<void>> threads(4);
  for (auto& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
      do {
        for (const int k : {2, 3}) EXPECT_TRUE(runs_right(running, linear_of(k)));
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
      } while (served_by(running, "direct") < 2 && std::chrono::steady_clock::now() < deadline);
    });
  }
  for (auto& thread : threads) thread.get();
  EXPECT_EQ(served_by(running, "direct"), 2);
}

TEST_P(NoStalls, WithJitOffAMissUsesTheGenericPlanAndWarnsOnceOrElseFails) {
  Engine running = engine_with(Jit::off);
  const std::string arch = engine.device_info().arch;
  const std::string command =
      R"(echo '{"op":"gather_linear","B":3,"H":8,"K":5,"R":2,"dtype":"f32"}' | shapejit precompile - --arch )" + arch;
  EXPECT_THAT(error_of(ErrorKind::unavailable, [&] { runs_right(running, linear_of(5)); }),
              AllOf(HasSubstr("K=5"), HasSubstr(command)));
  EXPECT_THAT(error_of(ErrorKind::unavailable, [&] { running.compile<void(int*)>(spec_with(1)); }),
              HasSubstr("store-N=1 is not precompiled"));

  store_generic(linear_of(1));
  const std::string log = stderr_of([&] {
    for (int call = 0; call < 3; ++call) EXPECT_TRUE(runs_right(running, linear_of(5)));
  });
  EXPECT_THAT(log, HasSubstr(command));
  EXPECT_EQ(std::ranges::count(log, '\n'), 1);
  EXPECT_EQ(std::pair(running.stats().compiles, running.stats().generic_launches), std::pair(0UL, 3UL));
}

TEST_P(NoStalls, AUsersFallbackServesUntilTheKernelIsReadyButNeverInACapture) {
  Engine running = engine_with(Jit::blocking);
  const auto fallback = engine.compile<void(int*)>(spec_with(1));
  std::optional<AsyncKernel<void(int*)>> kernel;
  {
    const detail::FileLock held = hold_up(spec_with(2));
    kernel = compile_async<void(int*)>(running, spec_with(2), fallback);
    EXPECT_EQ(stored_by(running, *kernel), 1);
    EXPECT_FALSE(kernel->ready());
  }
  running.wait_for_compiles();
  EXPECT_EQ(stored_by(running, *kernel), 2);
  EXPECT_TRUE(kernel->ready());

  const OwnedStream stream(running);
  const auto captured = compile_async<void(int*)>(running, spec_with(3), fallback);
  EXPECT_EQ(stored_by(running,
                      [&](const Launch&, int* out) {
                        stream.capture([&] { captured({.stream = stream}, out); })(stream);
                        running.check(stream);
                      }),
            3);
}

TEST_P(NoStalls, AUsersFallbackStaysIfTheKernelCannotBeHad) {
  const auto fallback = engine.compile<void(int*)>(spec_with(1));
  for (const Jit jit : {Jit::blocking, Jit::off}) {
    Engine running = engine_with(jit);
    const std::string log = stderr_of([&] {
      const auto kernel = compile_async<void(int*)>(running, {.source = "\n\nnonsense", .entry = "broken"}, fallback);
      running.wait_for_compiles();
      EXPECT_EQ(stored_by(running, kernel), 1);
      error_of(jit == Jit::off ? ErrorKind::unavailable : ErrorKind::compile, [&] { std::ignore = kernel.wait(); });
    });
    EXPECT_THAT(log, AllOf(HasSubstr("broken"), HasSubstr("fallback")));
  }
}

TEST_P(NoStalls, AProcessMayExitWhileItCompiles) {
  in_processes(on_gpu() ? 1 : 2, [&](int rank, const AllGather&) {
    static auto* const kept = new Engine(engine_with(Jit::blocking));
    for (int value = 0; value < 50; ++value)
      compile_async<void(int*)>(*kept, spec_with(value), [](const Launch&, int*) {});
    // NVRTC is at work whatever the device.
    static auto* const refusal = new std::promise<std::string>;
    std::thread([] {
      refusal->set_value(error_of(ErrorKind::unavailable, [] {
        for (int value = 100;; ++value) kept->build(spec_with(value), "sm_90");
      }));
    }).detach();
    std::this_thread::sleep_for(std::chrono::milliseconds(30 + 300 * rank));
    // The thread is refused once the exit has begun, and by then this rank's status has been chosen.
    const auto await_refusal = [] {
      std::future<std::string> message = refusal->get_future();
      if (message.wait_for(std::chrono::seconds(30)) != std::future_status::ready) ::_exit(1);
      EXPECT_THAT(message.get(), HasSubstr("exiting"));
      if (HasFailure()) ::_exit(1);
    };
    ASSERT_EQ(std::atexit(await_refusal), 0);
  });
}

SHAPEJIT_ON_BOTH(NoStalls);

using Forks = OnEmulator;

TEST_F(Forks, AChildFinishesTheCompilesThatItInherits) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer allows no threads after a fork";
#endif
  Engine running = cold_engine();
  std::vector<AsyncKernel<void(int*)>> kernels;
  kernels.reserve(10);
  for (int value = 0; value < 10; ++value)
    kernels.push_back(compile_async<void(int*)>(running, spec_with(value), [](const Launch&, int* out) { *out = -1; }));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(100);
    while (!kernels.back().ready()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    ::_exit(stored_by(running, kernels.back()) == 9 && running.build(spec_with(20), "sm_90").bytes > 0 ? kRankPassed
                                                                                                       : 1);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == kRankPassed) << status;
  EXPECT_EQ(stored_by(running, kernels.back().wait()), 9);
}

TEST_F(Forks, AChildFindsNoLockThatAnotherThreadHeld) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "a sanitizer's own allocator may be locked in the child";
#endif
  Options options = options_for(backend);
  options.trace = fresh_folder() / "trace.jsonl";
  Engine running(options);
  running.compile<void(int*)>(spec_with(1));
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) running.compile<void(int*)>(spec_with(1));
  });
  for (int attempt = 0; attempt < 60; ++attempt) {
    const pid_t child = ::fork();
    if (child == 0) {
      ::alarm(20);
      running.compile<void(int*)>(spec_with(1));
      ::_exit(kRankPassed);
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    ASSERT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == kRankPassed) << status;
  }
}

using ForksOnGpu = OnGpu;

TEST_F(ForksOnGpu, AChildIsToldThatCudaDoesNotSurviveAFork) {
  const auto kernel = engine.compile<void(int*)>(spec_with(1));
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(20);
    const std::string message = error_of(ErrorKind::device, [&] { stored_by(engine, kernel); });
    ::_exit(message.find("fork") != std::string::npos && !HasFailure() ? kRankPassed : 1);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == kRankPassed) << status;
  EXPECT_EQ(stored_by(engine, kernel), 1);
}

}  // namespace
}  // namespace shapejit::testing
