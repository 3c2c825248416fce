#include <sys/stat.h>

#include "store/disk_cache.hpp"
#include "support/other_user.hpp"
#include "support/ranks.hpp"
#include "support/small_kernel.hpp"

namespace shapejit::testing {
namespace {

namespace fs = std::filesystem;

detail::EntryName entry_called(char digit) { return {.arch = "sm_90", .label = "k", .key = std::string(32, digit)}; }

void hand_over(const fs::path& path, uid_t user, gid_t group, mode_t mode) {
  ASSERT_EQ(::chown(path.c_str(), user, group), 0);
  ASSERT_EQ(::chmod(path.c_str(), mode), 0);
}

void fill_cache(const fs::path& folder, char digit) {
  detail::DiskCache cache(folder, UINT64_MAX);
  EXPECT_TRUE(cache.store(entry_called(digit), {}));
  cache.add({.gpu = {digit}, .op = "", .shape = {}, .winner = "w"});
}

struct CacheOwners : ::testing::Test {
  void SetUp() override {
    if (!AsUser::possible()) GTEST_SKIP() << "only root can make files of other users";
  }
};

TEST_F(CacheOwners, NothingOfAnotherUserIsRead) {
  const fs::path entry = entry_called('a').path();
  for (const fs::path& part : {fs::path(), fs::path("sm_90"), entry, fs::path("tuning.jsonl")}) {
    const fs::path folder = fresh_folder();
    fill_cache(folder, 'a');
    hand_over(folder / part, kBob, kBob, 0755);
    detail::DiskCache cache(folder, UINT64_MAX);
    const std::string log = stderr_of([&] {
      EXPECT_EQ(cache.find(entry_called('a')).has_value(), part == "tuning.jsonl") << part;
      EXPECT_EQ(cache.tuning_records().empty(), part.empty() || part == "tuning.jsonl") << part;
      EXPECT_EQ(cache.store(entry_called('a'), {}), !part.empty() && part != "sm_90") << part;
    });
    EXPECT_THAT(log, AllOf(HasSubstr("another user (61002)"), HasSubstr("not trusted")));
    EXPECT_EQ(std::ranges::count(log, '\n'), 1) << log;
  }
}

TEST_F(CacheOwners, RootsIsTrusted) {
  in_processes(1, [](int, const AllGather&) {
    const fs::path folder = reachable_folder();
    fill_cache(folder, 'a');
    for (const auto& each : fs::recursive_directory_iterator(folder)) hand_over(each, 0, 0, 0755);
    const AsUser alice(kAlice);
    EXPECT_TRUE(detail::DiskCache(folder, UINT64_MAX).find(entry_called('a')));
  });
}

TEST_F(CacheOwners, ATeamSharesItsEntriesAndRecordsWithItsMembersAlone) {
  in_processes(1, [](int, const AllGather&) {
    const fs::path folder = fresh_folder();
    hand_over(folder, kAlice, kTeam, 02770);
    for (const auto& [user, digit] : {std::pair(kAlice, 'a'), std::pair(kBob, 'b')}) {
      const AsUser member(user, {kTeam});
      fill_cache(folder, digit);
    }
    for (const auto& each : fs::recursive_directory_iterator(folder))
      EXPECT_EQ(detail::ownership_of(each)->st_mode & 0062U, 0060U) << each;
    const auto finds_both = [&] {
      detail::DiskCache cache(folder, UINT64_MAX);
      return cache.find(entry_called('a')) && cache.find(entry_called('b')) && cache.tuning_records().size() == 2;
    };
    {
      const AsUser member(kBob, {kTeam});
      EXPECT_TRUE(finds_both());
    }
    {
      const AsUser outsider(0);
      EXPECT_THAT(stderr_of([&] { EXPECT_FALSE(finds_both()); }), HasSubstr("not trusted"));
    }
    hand_over(folder, kAlice, kTeam, 0770);
    const AsUser member(kBob, {kTeam});
    EXPECT_THAT(stderr_of([&] { EXPECT_FALSE(finds_both()); }), HasSubstr("not trusted"));
  });
}

TEST_F(CacheOwners, ABundleMayBeAnyonesSinceItIsNamedOnPurpose) {
  const fs::path bundle = fresh_folder();
  Engine builder({.cache_dir = fresh_folder()});
  const std::string list =
      R"({"define": "store", "source": ")" + spec_with(1).source + R"("} {"template": "store", "constants": {"N": 1}})";
  precompile(builder, {.shapes = ShapeList::parse(list, "list"), .archs = {"sm_90"}, .output = bundle});
  hand_over(bundle, kBob, kBob, 0755);
  for (const auto& each : fs::recursive_directory_iterator(bundle)) hand_over(each, kBob, kBob, 0755);
  Engine service({.cache_dir = fresh_folder(), .bundles = std::vector<std::string>{bundle}});
  EXPECT_EQ(service.build(spec_with(1), "sm_90").origin, Origin::bundle);
}

}  // namespace
}  // namespace shapejit::testing
