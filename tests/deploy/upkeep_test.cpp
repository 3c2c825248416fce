#include <fstream>

#include "core/files.hpp"
#include "support/backends.hpp"
#include "support/small_kernel.hpp"

namespace shapejit::testing {
namespace {

namespace fs = std::filesystem;

void make_older(const fs::path& file, int hours) {
  fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(hours));
}

TEST(Upkeep, PruningTakesTheDamagedTheAbandonedAndThenTheOldest) {
  const fs::path folder = fresh_folder();
  std::vector<std::string> paths;
  for (int value = 0; value < 4; ++value)
    make_older(paths.emplace_back(build_in(folder, value).path), 100 - 30 * value);
  std::ofstream(paths[3], std::ios::app) << "x";
  std::ofstream(paths[0] + ".partial-abcdef") << "abandoned";
  make_older(paths[0] + ".partial-abcdef", 1);
  std::ofstream(paths[0] + ".partial-ghijkl") << "being written";

  using enum CacheEntry::State;
  std::vector<CacheEntry::State> states;
  std::ranges::transform(verify_cache(folder), std::back_inserter(states), &CacheEntry::state);
  EXPECT_THAT(states, ::testing::UnorderedElementsAre(sound, sound, sound, damaged, partial, partial));
  EXPECT_EQ(list_cache(folder).at(1).label, "store-N=1");

  EXPECT_EQ(prune_cache(folder, {}).removed, 2U);
  EXPECT_EQ(prune_cache(folder, {.unused_for = std::chrono::hours(80)}).removed, 1U);
  EXPECT_EQ(prune_cache(folder, {.max_bytes = fs::file_size(paths[2]) + 100}).removed, 1U);
  EXPECT_EQ(list_cache(folder).at(0).path, paths[2]);
  EXPECT_TRUE(fs::exists(paths[0] + ".partial-ghijkl"));
}

TEST(Upkeep, OnlyOurOwnFilesAreEverRemoved) {
  const fs::path folder = fresh_folder();
  const fs::path elsewhere = build_in(fresh_folder()).path;
  const std::string name = elsewhere.filename();
  for (const char* inner : {"sm_90/inner", "photos"}) fs::create_directories(folder / inner);
  std::vector<fs::path> theirs{folder / "notes.txt",
                               folder / "tuning.jsonl",
                               folder / "lock",
                               folder / name,
                               folder / "photos" / name,
                               folder / "sm_90" / "mine.kernel",
                               folder / "sm_90" / (name + ".bak"),
                               folder / "sm_90" / "inner" / name};
  for (const fs::path& file : theirs) std::ofstream(file) << "precious";
  fs::create_directory_symlink(elsewhere.parent_path(), folder / "sm_80");
  theirs.push_back(folder / "sm_90" / name);
  fs::create_symlink(theirs.front(), theirs.back());

  stderr_of([&] {
    build_in(folder, 2);
    EXPECT_EQ(prune_cache(folder, {.max_bytes = 0}).removed, 1U);
    build_in(folder, 3);
    EXPECT_EQ(clear_cache(folder, true).removed, 1U);
  });
  for (const fs::path& file : theirs) EXPECT_EQ(detail::read_file(file), "precious") << file;
  EXPECT_TRUE(fs::exists(elsewhere));
}

TEST(Upkeep, SizesReadAsPeopleWriteThem) {
  for (const char* amount : {"1572864", "1536k", "1.5M", "1.5 MiB", "1.5mb"})
    EXPECT_EQ(parse_bytes(amount), 1572864U) << amount;
  for (const char* amount : {"", "G", "-1", "nan", "2X", "1e30"})
    error_of(ErrorKind::argument, [&] { parse_bytes(amount); });
}

}  // namespace
}  // namespace shapejit::testing
