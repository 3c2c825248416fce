#include <fstream>

#include "core/files.hpp"
#include "core/text.hpp"
#include "support/backends.hpp"
#include "support/listed.hpp"
#include "support/small_kernel.hpp"

namespace shapejit::testing {
namespace {

constexpr const char* kFewMasks = R"({"op": "suppress_masks", "N": 5, "H": 4, "W": 6})";

struct Tuning : OnBoth {
  [[nodiscard]] Engine later_engine() const { return Engine({.cache_dir = cache, .device = backend}); }

  [[nodiscard]] std::string store(const std::vector<Trial>& trials) const {
    Engine tuner = later_engine();
    return store_winner(tuner, find_operator("suppress_masks"), listed(kFewMasks).shape, 1, trials);
  }

  static std::string plan_in(Engine running, const char* line = kFewMasks) {
    EXPECT_TRUE(runs_right(running, listed(line)));
    return running.plans().at(0).plan;
  }

  std::filesystem::path cache = fresh_folder();
};

TEST_P(Tuning, TheFastestRightPlanWinsAndServesEveryShapeWithItsPlans) {
  EXPECT_EQ(store({{"sift", true, 100}, {"product", true, 99}}), "sift");
  EXPECT_EQ(store({{"sift", true, 100}, {"product", false, 1}}), "sift");
  EXPECT_EQ(store({{"sift", true, 100}, {"product", true, 90}}), "product");
  error_of(ErrorKind::device, [&] { std::ignore = store({{"sift", false, 1}}); });
  error_of(ErrorKind::argument, [&] { std::ignore = store({{"magic", true, 1}}); });
  EXPECT_EQ(plan_in(later_engine(), R"({"op": "suppress_masks", "N": 9, "H": 6, "W": 4})"), "product");
  EXPECT_EQ(plan_in(later_engine(), R"({"op": "suppress_masks", "N": 5, "H": 4, "W": 7})"), "sift");
  const std::size_t kernels = list_cache(cache).size();
  ASSERT_GT(kernels, 0U);
  EXPECT_EQ(clear_cache(cache).removed, kernels);
  EXPECT_TRUE(list_cache(cache).empty());
  EXPECT_EQ(plan_in(later_engine()), "product");
  clear_cache(cache, true);
  EXPECT_EQ(plan_in(later_engine()), "sift");
}

TEST_P(Tuning, ARecordIsForItsOwnModelOfGpuAndOddLinesAreSkipped) {
  const auto line = [](const std::string& gpu, const char* winner, int time) {
    return detail::text(
        R"({{"format":1,"gpu":"{}","op":"suppress_masks","shape":{{"N":"5","H":"4","W":"6"}},"ranks":1,"winner":"{}","microseconds":{{}},"time":{}}})"
        "\n",
        gpu, winner, time);
  };
  const std::string own = engine.device_info().name;
  detail::replace_file(cache / "tuning.jsonl",
                       line(own, "product", 1) + line("another", "sift", 2) + "{\"format\":2}\n{\"form");
  EXPECT_THAT(stderr_of([&] { EXPECT_EQ(plan_in(later_engine()), "product"); }), HasSubstr("2 line(s)"));
  detail::replace_file(cache / "tuning.jsonl", line(own, "withdrawn", 1));
  EXPECT_EQ(plan_in(later_engine()), "sift");
}

TEST_P(Tuning, ABundleCarriesTheWinnerAndIsNotOutvotedIntoACompile) {
  Engine untuned = later_engine();
  const auto bundle = bundle_of(untuned, kFewMasks);
  EXPECT_EQ(store({{"sift", true, 100}, {"product", true, 1}}), "product");
  const Engine with_old({.cache_dir = cache, .device = backend, .bundles = {{bundle}}});
  EXPECT_EQ(plan_in(with_old), "sift");
  EXPECT_EQ(with_old.stats().compiles, 0U);

  precompile(untuned, {.output = bundle});
  EXPECT_EQ(plan_in(Engine({.cache_dir = fresh_folder(), .device = backend, .bundles = {{bundle}}, .jit = Jit::off})),
            "product");
}

TEST_P(Tuning, AUsersCandidatesAreTimedAndAWrongOneCannotWin) {
  Engine tuner = later_engine();
  const Buffer out(tuner, sizeof(int));
  const auto candidate = [&](const char* name, int value, int launches) {
    return Candidate{.name = name,
                     .queue =
                         [&out, launches, kernel = engine.compile<void(int*)>(spec_with(value))](Stream stream) {
                           for (int i = 0; i < launches; ++i) kernel({.stream = stream}, out.data<int>());
                         },
                     .is_right =
                         [&] {
                           int got = 0;
                           out.download(std::as_writable_bytes(std::span(&got, 1)));
                           return got == 1;
                         }};
  };
  EXPECT_EQ(tuned(tuner, "store"), std::nullopt);
  const std::array candidates{candidate("slow", 1, 100), candidate("wrong", 2, 1), candidate("fast", 1, 3)};
  EXPECT_THAT(stderr_of([&] { EXPECT_EQ(tune(tuner, "store", candidates), "fast"); }),
              HasSubstr("'wrong' gives a wrong result"));
  Engine later = later_engine();
  EXPECT_EQ(tuned(later, "store"), "fast");
  EXPECT_EQ(tuned(later, "another"), std::nullopt);
}

SHAPEJIT_ON_BOTH(Tuning);

}  // namespace
}  // namespace shapejit::testing
