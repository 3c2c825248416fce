// Processes that share a cache, and die in it.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <random>
#include <thread>

#include "core/hash.hpp"
#include "jit/program.hpp"
#include "store/disk_cache.hpp"
#include "support/backends.hpp"
#include "support/ranks.hpp"
#include "support/small_kernel.hpp"

namespace shapejit::testing {
namespace {

using namespace std::chrono_literals;

detail::EntryName entry_of(int value) {
  const detail::Program program = detail::make_program(spec_with(value), {.sm = 90});
  return {.arch = "sm_90", .label = program.label, .key = program.key};
}

void kill_after(std::chrono::microseconds delay, const std::function<void()>& endless) {
  const pid_t child = ::fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    ::alarm(20);
    for (;;) endless();
  }
  std::this_thread::sleep_for(delay);
  ::kill(child, SIGKILL);
  int status = 0;
  ::waitpid(child, &status, 0);
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

TEST(Contention, ThirtyTwoColdProcessesCompileEachKernelOnce) {
  constexpr int kProcesses = 32;
  constexpr int kKernels = 5;
  in_processes(kProcesses, [](int rank, const AllGather& all_gather) {
    std::array<std::byte, kProcesses> compiled{};
    Engine engine({.cache_dir = run_folder() / "contended"});
    all_gather(std::array<std::byte, 1>{}, compiled);
    unsigned mine = 0;
    for (int i = 0; i < kKernels; ++i) {
      const int value = (rank + i) % kKernels;
      if (engine.build(spec_with(value), "sm_90").origin == Origin::compiled) mine |= 1U << value;
    }
    all_gather(std::array{static_cast<std::byte>(mine)}, compiled);
    for (int value = 0; value < kKernels; ++value)
      EXPECT_EQ(std::ranges::count_if(compiled,
                                      [&](std::byte bits) { return (std::to_integer<int>(bits) >> value & 1) != 0; }),
                1);
  });
}

TEST(Contention, AKeyThatIsBeingCompiledHoldsUpNoOther) {
  const auto folder = fresh_folder();
  Engine engine({.cache_dir = folder});
  std::future<KernelRecord> waiting;
  {
    const detail::FileLock held = detail::DiskCache(folder, UINT64_MAX).lock(entry_of(1), [] { return true; });
    waiting = std::async(std::launch::async, [&] { return engine.build(spec_with(1), "sm_90"); });
    EXPECT_EQ(engine.build(spec_with(2), "sm_90").origin, Origin::compiled);
    EXPECT_EQ(waiting.wait_for(300ms), std::future_status::timeout);
  }
  EXPECT_EQ(waiting.get().origin, Origin::compiled);
}

TEST(Contention, TwoHundredKillsLeaveNoBadEntryAndNoLock) {
  in_processes(1, [](int, const AllGather&) {
    const auto folder = fresh_folder();
    build_in(folder, 0);
    const detail::Binary large{
        .name = "large", .symbol = {}, .compiler = {}, .parameters = {}, .image = std::string(1 << 20, 'x')};
    detail::DiskCache cache(folder, 12 << 20);
    std::mt19937_64 random(7);
    // Half of them compile. The others do nothing but write and evict, which takes too little of a compile to be hit.
    // On a slow machine few get as far as a write, so the kills go on, and come later, until one has met a write.
    bool met_a_write = false;
    for (int round = 0; round < 200 || (!met_a_write && round < 600); ++round) {
      kill_after(std::chrono::microseconds(random() % (round < 200 ? 50'000 : 300'000)), [&, value = 0]() mutable {
        ++value;
        if (round < 200 && round % 2 == 0) return void(build_in(folder, value));
        const detail::EntryName name{
            .arch = "sm_80", .label = "large", .key = detail::digest(std::to_string(value % 20))};
        const detail::FileLock held = cache.lock(name, [] { return false; });
        cache.store(name, large);
      });
      if (round % 20 != 19) continue;
      for (const CacheEntry& entry : verify_cache(folder)) {
        EXPECT_NE(entry.state, CacheEntry::State::damaged) << entry.path;
        met_a_write = met_a_write || entry.state == CacheEntry::State::partial;
      }
    }
    EXPECT_TRUE(met_a_write);
    for (int value = 0; value < 20; ++value) EXPECT_FALSE(cache.lock(entry_of(value), [] { return true; }).gave_up());
    EXPECT_GT(build_in(folder, 1).bytes, 0U);
  });
}

}  // namespace
}  // namespace shapejit::testing
