#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <random>
#include <set>

#include "core/files.hpp"
#include "core/hash.hpp"
#include "store/entry.hpp"
#include "support/backends.hpp"
#include "support/ranks.hpp"
#include "support/small_kernel.hpp"

namespace shapejit::testing {
namespace {

namespace fs = std::filesystem;

// Builds two kernels with one engine, and returns what it printed.
std::string warnings_with(const Options& options) {
  ::testing::internal::CaptureStderr();
  Engine engine(options);
  for (const int value : {1, 2}) {
    const KernelRecord record = engine.build(spec_with(value), "sm_90");
    EXPECT_EQ(record.origin, Origin::compiled);
    EXPECT_EQ(record.path, "");
  }
  std::string printed = ::testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::ranges::count(printed, '\n'), 1) << printed;
  return printed;
}

TEST(CacheEntry, RoundTripsAndNoticesEveryFlippedOrMissingByte) {
  const detail::Binary binary{.name = "k",
                              .symbol = "_Z1k",
                              .compiler = "NVRTC 13.0",
                              .parameters = {35, 5},
                              .image = std::string("\0\n\xff", 3)};
  const std::string entry = detail::encode_entry("key", binary);
  const detail::Binary decoded = detail::decode_entry("key", entry).value();
  EXPECT_EQ(std::tie(decoded.symbol, decoded.compiler, decoded.parameters, decoded.image),
            std::tie(binary.symbol, binary.compiler, binary.parameters, binary.image));
  EXPECT_FALSE(detail::decode_entry("another key", entry));
  for (std::size_t i = 0; i < entry.size(); ++i) {
    std::string flipped = entry;
    flipped[i] ^= 1;
    EXPECT_FALSE(detail::decode_entry("key", flipped)) << i;
    EXPECT_FALSE(detail::decode_entry("key", entry.substr(0, i))) << i;
  }
}

TEST(CacheEntry, RandomEntriesRoundTripAndRandomDamageIsNeverAccepted) {
  std::mt19937_64 random(5);
  const auto bytes = [&](std::size_t most) {
    std::string made(random() % most, '\0');
    for (char& byte : made) byte = random() % 4 == 0 ? '\n' : static_cast<char>(random());
    return made;
  };
  for (int attempt = 0; attempt < 500; ++attempt) {
    const detail::Binary binary{
        .name = bytes(20), .symbol = "s", .compiler = "c", .parameters = {}, .image = bytes(300)};
    const std::string entry = detail::encode_entry("key", binary);
    ASSERT_EQ(detail::decode_entry("key", entry).value().image, binary.image);
    std::string damaged = entry;
    damaged.replace(random() % entry.size(), random() % 9, bytes(9));
    EXPECT_EQ(detail::decode_entry("key", damaged).has_value(), damaged == entry);
    // Nor does a right checksum make nonsense an entry.
    const std::string rest = bytes(60);
    EXPECT_FALSE(detail::decode_entry("key", "shapejit-kernel 1 " + detail::digest(rest) + "\n" + rest));
  }
}

TEST(DiskCache, ADamagedOrForeignEntryIsRebuilt) {
  const fs::path folder = fresh_folder();
  const std::string path = build_in(folder).path;
  const std::string whole = detail::read_file(path).value();
  for (const std::string& damaged :
       {whole.substr(0, whole.size() / 2), std::string(), detail::read_file(build_in(folder, 2).path).value()}) {
    detail::replace_file(path, damaged);
    EXPECT_EQ(build_in(folder).origin, Origin::compiled);
    EXPECT_EQ(build_in(folder).origin, Origin::disk);
  }
}

TEST(DiskCache, FoldersAreCreatedPrivateAndAgainIfDeleted) {
  const fs::path folder = fresh_folder() / "a" / "b";
  Engine engine({.cache_dir = folder});
  engine.build(spec_with(1), "sm_90");
  fs::remove_all(folder);
  const fs::path entry = engine.build(spec_with(2), "sm_90").path;
  EXPECT_EQ(entry.parent_path(), folder / "sm_90");
  for (const fs::path& path : {folder, entry.parent_path(), entry}) {
    EXPECT_EQ(fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all), fs::perms::none) << path;
  }
}

TEST(DiskCache, AFolderThatEveryoneCanWriteIsNotTrusted) {
  const fs::path folder = fresh_folder();
  build_in(folder);
  fs::permissions(folder, fs::perms::all);
  EXPECT_THAT(warnings_with({.cache_dir = folder}), HasSubstr("not trusted"));
}

TEST(DiskCache, AnUnusableFolderWarnsOnceAndCallsSucceed) {
  const fs::path file = fresh_folder() / "file";
  std::ofstream(file) << "in the way";
  EXPECT_THAT(warnings_with({.cache_dir = file / "cache"}), HasSubstr("cannot create"));
  const ScopedVariable chosen("SHAPEJIT_CACHE_DIR", nullptr);
  const ScopedVariable caches("XDG_CACHE_HOME", nullptr);
  const ScopedVariable home("HOME", nullptr);
  EXPECT_THAT(warnings_with({}), HasSubstr("HOME"));
}

TEST(DiskCache, AFullDiskWarnsOnceAndLeavesNoPartialEntry) {
  in_processes(1, [](int, const AllGather&) {
    const fs::path folder = fresh_folder();
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit small{.rlim_cur = 1000, .rlim_max = RLIM_INFINITY};
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &small), 0);
    EXPECT_THAT(warnings_with({.cache_dir = folder}), HasSubstr("cannot write"));
    EXPECT_TRUE(list_cache(folder).empty());
  });
}

TEST(DiskCache, AReadOnlyCacheServesWhatItHasAndWarnsOnceOfTheRest) {
  in_processes(1, [](int, const AllGather&) {
    const fs::path folder = fresh_folder();
    build_in(folder, 3);
    for (const fs::path& path : {folder, folder / "sm_90", folder / "lock"})
      fs::permissions(path, fs::perms::owner_write, fs::perm_options::remove);
    // Root would write anyway.
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
    std::array<__user_cap_data_struct, 2> none{};
    ASSERT_EQ(::syscall(SYS_capset, &header, none.data()), 0);
    EXPECT_EQ(build_in(folder, 3).origin, Origin::disk);
    EXPECT_THAT(warnings_with({.cache_dir = folder}), HasSubstr("Permission denied"));
    for (const fs::path& path : {folder, folder / "sm_90"}) fs::permissions(path, fs::perms::owner_all);
  });
}

TEST(DiskCache, WithoutLocksKernelsAreStillStored) {
  const fs::path folder = fresh_folder();
  fs::create_directory(folder / "lock");
  EXPECT_EQ(build_in(folder).origin, Origin::compiled);
  EXPECT_EQ(build_in(folder).origin, Origin::disk);
}

TEST(DiskCache, TheLeastRecentlyUsedEntriesGoOnceItOutgrowsItsLimit) {
  const fs::path folder = fresh_folder();
  std::vector<fs::path> paths;
  for (int value = 0; value < 4; ++value) {
    paths.emplace_back(build_in(folder, value).path);
    fs::last_write_time(paths.back(), fs::file_time_type::clock::now() - std::chrono::hours(10 - value));
  }
  const std::uint64_t limit = fs::file_size(paths[0]) * 17 / 4;
  Engine engine({.cache_dir = folder, .cache_limit = limit});
  EXPECT_EQ(engine.build(spec_with(0), "sm_90").origin, Origin::disk);
  paths.emplace_back(engine.build(spec_with(4), "sm_90").path);
  std::vector<bool> kept;
  std::ranges::transform(paths, std::back_inserter(kept), [](const fs::path& path) { return fs::exists(path); });
  EXPECT_THAT(kept, ::testing::ElementsAre(true, false, false, true, true));

  for (int value = 5; value < 12; ++value) {
    engine.build(spec_with(value), "sm_90");
    EXPECT_LE(prune_cache(folder, {}).kept_bytes, limit);
  }
}

TEST(DiskCache, AnEntryOfAnOlderCompilerIsRenewedOnlyWhenNvrtcIsOpenAnyway) {
  const fs::path folder = run_folder() / "renewed";
  const auto compilers = [&] {
    std::multiset<std::string> names;
    for (const CacheEntry& entry : verify_cache(folder)) names.insert(entry.compiler);
    return names;
  };
  in_processes(1, [&](int, const AllGather&) {
    for (const auto& [value, compiler] : {std::pair(1, "NVRTC 9.10"), std::pair(2, "NVRTC 99.0")}) {
      const KernelRecord record = build_in(folder, value);
      detail::Binary binary = detail::decode_entry(record.key, detail::read_file(record.path).value()).value();
      binary.compiler = compiler;
      detail::replace_file(record.path, detail::encode_entry(record.key, binary));
    }
  });
  in_processes(1, [&](int, const AllGather&) {
    const auto hit_both = [&] {
      Engine engine({.cache_dir = folder});
      for (const int value : {1, 2}) EXPECT_EQ(engine.build(spec_with(value), "sm_90").origin, Origin::disk);
      engine.wait_for_compiles();
    };
    hit_both();
    EXPECT_THAT(compilers(), ::testing::ElementsAre("NVRTC 9.10", "NVRTC 99.0"));
    build_in(fresh_folder());
    hit_both();
    EXPECT_THAT(compilers(), ::testing::ElementsAre(::testing::StartsWith("NVRTC 1"), "NVRTC 99.0"));
  });
}

TEST(DiskCache, AHitNeverOpensNvrtc) {
  const fs::path folder = run_folder() / "warm";
  in_processes(1, [&](int, const AllGather&) { EXPECT_EQ(build_in(folder).origin, Origin::compiled); });
  in_processes(1, [&](int, const AllGather&) {
    EXPECT_EQ(build_in(folder).origin, Origin::disk);
    EXPECT_FALSE(nvrtc_is_open());
  });
}

}  // namespace
}  // namespace shapejit::testing
