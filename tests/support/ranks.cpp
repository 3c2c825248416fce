#include "support/ranks.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <future>
#include <thread>

#include "core/files.hpp"
#include "core/text.hpp"
#include "support/backends.hpp"

namespace shapejit::testing {
namespace {

using detail::environment;
using detail::text;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::minutes kPatience{3};
constexpr std::chrono::milliseconds kPoll{2};

AllGather through_files(const std::filesystem::path& folder, int rank) {
  return [=, round = std::make_shared<int>(0)](std::span<const std::byte> mine, std::span<std::byte> all) {
    const auto file = [&, number = ++*round](int of) { return folder / text("{}-{}", number, of); };
    detail::replace_file(file(rank), {reinterpret_cast<const char*>(mine.data()), mine.size()});
    const auto deadline = Clock::now() + kPatience;
    for (int other = 0; std::cmp_less(other, all.size() / mine.size()); ++other) {
      std::optional<std::string> theirs;
      while (!(theirs = detail::read_file(file(other)))) {
        if (Clock::now() > deadline) throw std::runtime_error(text("rank {} never came", other));
        std::this_thread::sleep_for(kPoll);
      }
      std::memcpy(&all[static_cast<std::size_t>(other) * mine.size()], theirs->data(),
                  std::min(theirs->size(), mine.size()));
    }
  };
}

std::string current_test() {
  const auto* test = ::testing::UnitTest::GetInstance()->current_test_info();
  return text("{}.{}", test->test_suite_name(), test->name());
}

// Which call of in_processes this is within its test.
int call_number() {
  static std::string test;
  static int number = 0;
  if (std::exchange(test, current_test()) != current_test()) number = 0;
  return number++;
}

pid_t start_rank(int rank) {
  const ScopedVariable own("SHAPEJIT_TEST_RANK", std::to_string(rank).c_str());
  std::string program = std::filesystem::read_symlink("/proc/self/exe");
  std::string filter = "--gtest_filter=" + current_test();
  std::string brief = "--gtest_brief=1";
  const std::array<char*, 4> argv{program.data(), filter.data(), brief.data(), nullptr};
  pid_t child = 0;
  if (::posix_spawn(&child, argv[0], nullptr, nullptr, argv.data(), environ) != 0)
    throw std::runtime_error("a rank did not start");
  return child;
}

}  // namespace

void on_threads(Engine& engine, std::vector<Group>& groups, const std::function<void(Group&, Stream)>& body) {
  std::vector<OwnedStream> streams;
  std::vector<std::future<void>> threads;
  streams.reserve(groups.size());
  threads.reserve(groups.size());
  for (std::size_t i = 0; i < groups.size(); ++i) streams.emplace_back(engine);
  for (std::size_t i = 0; i < groups.size(); ++i)
    threads.push_back(std::async(std::launch::async, body, std::ref(groups[i]), Stream(streams[i])));
  for (auto& thread : threads) thread.get();
}

void in_processes(int size, const std::function<void(int, const AllGather&)>& body, bool last_is_killed) {
  const std::string call = std::to_string(call_number());
  if (const auto own = environment("SHAPEJIT_TEST_RANK")) {
    if (environment("SHAPEJIT_TEST_CALL") != call) return;
    const int rank = std::stoi(*own);
    body(rank, through_files(environment("SHAPEJIT_TEST_BOARD").value_or(""), rank));
    std::exit(::testing::Test::HasFailure() ? 1 : kRankPassed);
  }

  const ScopedVariable board("SHAPEJIT_TEST_BOARD", fresh_folder().c_str());
  const ScopedVariable which("SHAPEJIT_TEST_CALL", call.c_str());
  const ScopedVariable shards("GTEST_TOTAL_SHARDS", nullptr);
  const ScopedVariable shard("GTEST_SHARD_INDEX", nullptr);
  std::vector<pid_t> children(static_cast<std::size_t>(size));
  for (int rank = 0; rank < size; ++rank) children[static_cast<std::size_t>(rank)] = start_rank(rank);
  const auto deadline = Clock::now() + kPatience;
  for (const pid_t& child : children) {
    int status = 0;
    while (::waitpid(child, &status, WNOHANG) == 0) {
      if (Clock::now() > deadline) ::kill(child, SIGKILL);
      std::this_thread::sleep_for(kPoll);
    }
    const bool killed = last_is_killed && child == children.back();
    EXPECT_TRUE(killed ? WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL
                       : WIFEXITED(status) && WEXITSTATUS(status) == kRankPassed)
        << "rank " << &child - children.data() << " of " << size << " failed";
  }
}

void wait_for_all(const AllGather& all_gather, int size) {
  std::vector<std::byte> all(static_cast<std::size_t>(size));
  all_gather(std::array<std::byte, 1>{}, all);
}

Group join_by(Transport transport, Engine& engine, int rank, int size, const AllGather& all_gather,
              const GroupOptions& options) {
  const ScopedVariable host("NCCL_HOSTID", transport == Transport::nccl ? text("host-{}", rank).c_str() : nullptr);
  Group group(engine, rank, size, all_gather, options);
  EXPECT_EQ(group.transport(), transport) << group.transport_reason();
  return group;
}

}  // namespace shapejit::testing
