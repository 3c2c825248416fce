#include "store/bundle.hpp"

#include <fstream>

#include "core/files.hpp"
#include "core/text.hpp"
#include "deploy/required_kernels.hpp"
#include "support/backends.hpp"
#include "support/listed.hpp"
#include "support/ranks.hpp"
#include "support/small_kernel.hpp"

namespace shapejit::testing {
namespace {

namespace fs = std::filesystem;
using detail::text;

ShapeList stores(const std::string& values) {
  return ShapeList::parse(
      text(R"({{"define": "store", "source": "{}"}} {{"template": "store", "constants": {{"N": [{}]}}}})",
           spec_with(0).source, values),
      "list");
}

BundleReport build_into(const fs::path& folder, const ShapeList& shapes, std::vector<std::string> archs = {"sm_90"}) {
  Engine engine({.cache_dir = fresh_folder()});
  return precompile(engine, {.shapes = shapes, .archs = std::move(archs), .output = folder});
}

KernelRecord found_with(const fs::path& bundle, int value, const char* arch = "sm_90") {
  return Engine({.cache_dir = fresh_folder(), .bundles = {{bundle}}}).build(spec_with(value), arch);
}

std::ptrdiff_t count_in(const fs::path& bundle, CacheEntry::State state) {
  return std::ranges::count(verify_cache(bundle), state, &CacheEntry::state);
}

using Deployed = OnBoth;

TEST_P(Deployed, ATracedRunNeedsNoCompilerOnceItIsPrecompiledAndMoved) {
  const fs::path home = run_folder() / text("deployed-{}", on_gpu());
  const auto program = [&](Engine& running, const fs::path& headers) {
    const ShapeList list = ShapeList::parse(R"(
      {"op": "gather_linear", "R": 2, "B": 3, "H": 16, "K": 9, "x.strides": "99,33,2", "weight.offset": 4}
      {"op": "gather_linear", "R": 2, "B": 40, "H": 16, "K": 9, "ranks": 2, "heap_bytes": 4096}
      {"op": "rope_index", "B": 2, "S": 70, "convention": "qwen3-vl", "input_ids.strides": "100,1"}
      {"op": "suppress_masks", "N": 5, "H": 6, "W": 8, "masks.strides": "99,9,1", "ranks": 2}
      {"op": "suppress_masks", "N": 5, "H": 6, "W": 8, "out.base": "masks"}
      {"op": "hyena_conv", "D": 4, "L": 40, "K": 3, "x1.strides": "0,41,1", "ranks": 2})",
                                            "program");
    for (const ListedShape& problem : list.shapes()) EXPECT_TRUE(runs_right(running, problem)) << problem.where;
    const KernelSpec own{
        .source =
            "#include \"more.cuh\"\ntemplate <class U> __global__ void own(int* out) { *out = N + kMore + EXTRA; }",
        .entry = "own<T>",
        .constants = {{"N", 30U}, {"T", DType::bf16}},
        .include_paths = {headers},
        .options = {"-DEXTRA=2"}};
    EXPECT_EQ(stored_by(running, running.compile<void(int*)>(own)), 42);
  };
  in_processes(1, [&](int, const AllGather&) {
    fs::remove_all(home);
    fs::create_directories(home / "headers");
    detail::replace_file(home / "headers" / "more.cuh", "constexpr int kMore = 10;");
    Options options = options_for(backend);
    options.trace = home / "trace.jsonl";
    Engine traced(options);
    program(traced, home / "headers");
    fs::rename(home / "headers", home / "moved-headers");
    build_into(home / "built", ShapeList::read(home / "trace.jsonl"), {traced.device_info().arch});
    fs::rename(home / "built", home / "moved");
  });
  in_processes(1, [&](int, const AllGather&) {
    const ScopedVariable bundle("SHAPEJIT_BUNDLE", (home / "moved").c_str());
    const ScopedVariable jit("SHAPEJIT_JIT", "off");
    Engine deployed = cold_engine();
    EXPECT_EQ(stderr_of([&] { program(deployed, home / "moved-headers"); }), "");
    const Stats stats = deployed.stats();
    EXPECT_EQ(stats.compiles + stats.disk_hits + stats.generic_launches, 0U);
    EXPECT_GT(stats.bundle_hits, 10U);
    EXPECT_FALSE(nvrtc_is_open());
  });
}

SHAPEJIT_ON_BOTH(Deployed);

TEST(Bundles, ServeLaterCardsOfTheSameMajorVersionOnly) {
  const fs::path bundle = fresh_folder();
  EXPECT_THAT(build_into(bundle, stores("1"), {"8.0", "90", "sm_90", "9.0"}).archs,
              ::testing::ElementsAre("sm_80", "sm_90"));
  const KernelRecord record = found_with(bundle, 1, "sm_89");
  EXPECT_EQ(record.origin, Origin::bundle);
  EXPECT_EQ(record.arch, "sm_80");
  EXPECT_EQ(fs::status(record.path).permissions(), static_cast<fs::perms>(0444));
  EXPECT_EQ(found_with(bundle, 1, "sm_100").origin, Origin::compiled);
  EXPECT_EQ(found_with(bundle, 1, "sm_90a").origin, Origin::compiled);
}

TEST(Bundles, BuildATemplateForAnATargetWhereThereIsOne) {
  const ShapeList list = ShapeList::parse(
      R"({"define": "k", "source": "__global__ void k() {}", "arch_specific": true} {"template": "k"})", "list");
  EXPECT_THAT(build_into(fresh_folder(), list, {"sm_80", "sm_90"}).archs, ::testing::ElementsAre("sm_90a"));
}

TEST(Bundles, HoldThePlansOfCardsWithLessSharedMemoryToo) {
  const ShapeList list = ShapeList::parse(R"({"op": "hyena_conv", "D": 4, "L": 8192})", "list");
  const detail::RequiredKernels required(list, std::array<std::string, 1>{"sm_80"}, {});
  for (const char* card : {"sm_80", "sm_86"}) {
    const auto plans = find_operator("hyena_conv").explain(list.shapes()[0].shape, 1, card);
    for (const StepInfo& step : plans.at(0).steps) {
      const std::string key = detail::make_program(step.kernel.value(), {.sm = 80}).key;
      EXPECT_TRUE(std::ranges::any_of(required.items(), [&](const auto& item) { return item.name.key == key; }))
          << step.summary;
    }
  }
}

TEST(Bundles, ALineMayAskForItsGenericPlansAlone) {
  const auto kernels_of = [](const char* choices) {
    const std::string line = text(R"({{"op": "all_gather", "R": 1, "B": 1, "H": 8, "Generic": [{}]}})", choices);
    const ShapeList list = ShapeList::parse(ShapeList::parse(line, "list").lines(), "a bundle's copy");
    return detail::RequiredKernels(list, std::array<std::string, 1>{"sm_90"}, {}).items().size();
  };
  EXPECT_EQ(kernels_of("true"), 1);
  EXPECT_EQ(kernels_of("false"), 2);
  EXPECT_EQ(kernels_of("true, false"), 2);
}

// A generic kernel that a bundle lacks would stall a shape that nobody listed.
TEST(Bundles, OneShapeBringsTheGenericPlansOfEverySizeAndLayout) {
  const ShapeList all = ShapeList::parse(R"(
    {"op": "gather_linear", "R": 2, "B": [1, 700], "H": [8, 9], "K": 5, "bias": [true, false], "x.offset": [0, 4], "ranks": [1, 2]}
    {"op": "rope_index", "B": [1, 100], "S": [9, 9000], "tables": ["host", "device"]}
    {"op": "suppress_masks", "N": [1, 900], "H": 3, "W": [4, 5], "ranks": [1, 2]}
    {"op": "suppress_masks", "N": [1, 900], "H": 3, "W": [4, 5], "out.base": "masks"}
    {"op": "gather_linear", "R": 2, "B": 3, "H": [8, 9], "K": 5, "out.base": "x"}
    {"op": "mask_iou", "N": 1, "M": 900, "H": 3, "W": [4, 5]}
    {"op": "hyena_conv", "D": 4, "L": [8, 2048, 8388608], "K": [2, 200, 9999999], "sharded_filter": [false, true], "ranks": [1, 2]})",
                                         "list");
  std::map<std::pair<std::string, int>, std::set<std::string>> keys;
  for (const ListedShape& each : all.shapes()) {
    auto& held = keys[{each.op, each.ranks}];
    const detail::Planner& planner = *find_operator(each.op).planner;
    if (held.empty()) {
      for (const KernelSpec& spec :
           planner.generic_kernels(planner.problem_from_shape(each.shape, each.ranks), {.sm = 90}))
        held.insert(specialised_source(spec));
    }
    const PlanInfo generic = find_operator(each.op).explain(each.shape, each.ranks, "sm_90").back();
    ASSERT_TRUE(generic.generic);
    for (const StepInfo& step : generic.steps)
      EXPECT_TRUE(held.contains(specialised_source(step.kernel.value()))) << step.summary;
  }
}

TEST(Bundles, AnInterruptedBuildGoesOnFromWhereItWas) {
  const fs::path bundle = fresh_folder() / "new" / "bundle";
  Engine engine({.cache_dir = fresh_folder()});
  Precompile request{.shapes = stores("1, 2, 3, 4, 5"), .archs = {"sm_90"}, .output = bundle, .jobs = 1};
  request.progress = [](std::size_t done, std::size_t total) {
    EXPECT_EQ(total, 5U);
    if (done == 2) throw Error(ErrorKind::device, "interrupted");
  };
  error_of(ErrorKind::device, [&] { precompile(engine, request); });
  EXPECT_THAT(stderr_of([&] { EXPECT_EQ(found_with(bundle, 2).origin, Origin::bundle); }), HasSubstr("unfinished"));
  EXPECT_EQ(build_into(bundle, request.shapes).compiled, 3U);
  EXPECT_EQ(count_in(bundle, CacheEntry::State::sound), 5);
}

TEST(Bundles, AddingKeepsWhatWasThereEvenIfItFails) {
  const fs::path bundle = fresh_folder();
  build_into(bundle, stores("1"));
  const ShapeList broken =
      ShapeList::parse("{\"define\": \"k\", \"source\": \"nonsense\"}\n{\"template\": \"k\"}", "list");
  EXPECT_THAT(error_of(ErrorKind::compile, [&] { build_into(bundle, broken); }), HasSubstr("list, line 2: k"));
  const BundleReport report = build_into(bundle, stores("2"), {"sm_80"});
  EXPECT_EQ(std::tuple(report.shapes, report.kernels, report.compiled), std::tuple(2U, 4U, 3U));
}

TEST(Bundles, OneFromAnEarlierReleaseOpensNamesItsStaleKernelsAndIsRebuilt) {
  const fs::path bundle = fresh_folder();
  build_into(bundle, stores("1, 2"));
  // As if that release had made another binary of the same kernel.
  const KernelRecord record = found_with(bundle, 1);
  const detail::EntryName old{.arch = "sm_90", .label = "store-N=1", .key = std::string(32, 'a')};
  detail::replace_file(bundle / old.path(), detail::encode_entry(old.key, {}));
  fs::remove(record.path);
  detail::replace_file(bundle / "bundle.json",
                       R"({"shapejit_bundle":1,"release":"0.0.1+0","archs":["sm_90"],"complete":true})");

  EXPECT_EQ(stderr_of([&] { EXPECT_EQ(found_with(bundle, 2).origin, Origin::bundle); }), "");
  EXPECT_THAT(stderr_of([&] { EXPECT_EQ(found_with(bundle, 1).origin, Origin::compiled); }),
              AllOf(HasSubstr("store-N=1"), HasSubstr("stale"), HasSubstr("shapejit precompile")));
  EXPECT_EQ(count_in(bundle, CacheEntry::State::stale), 1);
  EXPECT_EQ(count_in(bundle, CacheEntry::State::missing), 1);

  const BundleReport report = build_into(bundle, {}, {});
  EXPECT_EQ(report.compiled, 1U);
  EXPECT_THAT(report.stale, ::testing::ElementsAre(old.path()));
  EXPECT_EQ(found_with(bundle, 1).origin, Origin::bundle);
}

TEST(Bundles, ADamagedKernelIsNamedAndNeverLoaded) {
  const fs::path bundle = fresh_folder();
  build_into(bundle, stores("1"));
  detail::replace_file(found_with(bundle, 1).path, "shapejit-kernel 1 0\n{}\n");
  EXPECT_THAT(stderr_of([&] { EXPECT_EQ(found_with(bundle, 1).origin, Origin::compiled); }), HasSubstr("damaged"));
  EXPECT_EQ(build_into(bundle, {}).compiled, 1U);
}

TEST(Bundles, WhatIsNoBundleOrCannotBeTrustedIsRefused) {
  const fs::path folder = fresh_folder();
  const auto opening = [&] { return error_of(ErrorKind::argument, [&] { found_with(folder, 1); }); };
  EXPECT_THAT(opening(), HasSubstr("not a bundle"));
  std::ofstream(folder / "thesis.tex") << "precious";
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { build_into(folder, stores("1")); }),
              HasSubstr("neither a bundle nor an empty"));
  fs::remove(folder / "thesis.tex");
  build_into(folder, stores("1"));
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { clear_cache(folder); }), HasSubstr("is a bundle"));
  EXPECT_THAT(stderr_of([&] { Engine({.cache_dir = folder, .cache_limit = 0}).build(spec_with(2), "sm_90"); }),
              HasSubstr("is a bundle"));
  EXPECT_EQ(list_cache(folder).at(0).label, "store-N=1");
  fs::permissions(folder / "sm_90", fs::perms::all);
  EXPECT_THAT(opening(), HasSubstr("not trusted"));
  detail::replace_file(folder / "bundle.json", R"({"shapejit_bundle": 2})");
  EXPECT_THAT(opening(), HasSubstr("upgrade shapejit"));
}

}  // namespace
}  // namespace shapejit::testing
