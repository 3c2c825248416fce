#include "engine/kernel_store.hpp"

#include "engine/engine_state.hpp"
#include "support/backends.hpp"
#include "support/small_kernel.hpp"

namespace shapejit::testing {
namespace {

TEST(KernelStore, HoldsABinaryOnlyWhileSomeoneElseDoes) {
  const auto folder = fresh_folder();
  const Engine engine({.cache_dir = folder});
  detail::KernelStore& store = engine.state().resources().store;
  const detail::Program program = detail::make_program(spec_with(1), {.sm = 90});
  const auto counts = [&] { return std::pair(engine.stats().compiles, engine.stats().disk_hits); };

  detail::Stored first = store.get(program);
  EXPECT_EQ(store.find(program), first);
  EXPECT_EQ(counts(), std::pair(1UL, 0UL));
  const std::weak_ptr<const detail::StoredKernel> watched = first;
  first.reset();
  EXPECT_TRUE(watched.expired());

  EXPECT_EQ(store.get(program)->record.origin, Origin::disk);
  EXPECT_EQ(counts(), std::pair(1UL, 1UL));
  clear_cache(folder);
  EXPECT_EQ(store.get(program)->record.origin, Origin::compiled);
  EXPECT_EQ(counts(), std::pair(2UL, 1UL));
  EXPECT_EQ(engine.kernels().size(), 1U);
}

TEST(KernelHistory, CountsEveryKernelAndListsTheLatest) {
  detail::KernelHistory history;
  KernelRecord record{};
  record.origin = Origin::bundle;
  for (int i = 0; i < 4100; ++i) {
    record.key = std::to_string(i);
    history.add(record);
  }
  EXPECT_EQ(history.stats().bundle_hits, 4100U);
  const std::vector<KernelRecord> records = history.records();
  ASSERT_EQ(records.size(), 4096U);
  EXPECT_EQ(records.front().key, "4");
  EXPECT_EQ(records.back().key, "4099");
}

TEST(RecentKeys, ForgetsTheOldest) {
  detail::RecentKeys keys;
  for (std::size_t i = 0; i <= detail::RecentKeys::kMost; ++i) ASSERT_TRUE(keys.add(std::to_string(i)));
  EXPECT_FALSE(keys.add("1"));
  EXPECT_TRUE(keys.add("0"));
}

}  // namespace
}  // namespace shapejit::testing
