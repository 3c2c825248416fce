// Shape lists, bundles, stored winners and the cache's upkeep.
#include <filesystem>
#include <fstream>

#include "check.hpp"

namespace fs = std::filesystem;
using State = CacheEntry::State;

constexpr const char* kOwn = R"({"define": "store", "source": "__global__ void store(int* out) { *out = N; }"}
{"template": "store", "constants": {"N": [1, 2]}})";

KernelSpec store(int value) {
  return {.source = "__global__ void store(int* out) { *out = N; }", .entry = "store", .constants = {{"N", value}}};
}

long count(const std::vector<CacheEntry>& entries, State state) {
  return std::ranges::count(entries, state, &CacheEntry::state);
}

void lists() {
  static_assert(ShapeList::kMostBytes >= 64 << 20 && ShapeList::kMostShapes >= 100'000 && ShapeList::kMostNesting >= 8);
  const ShapeList list = ShapeList::parse(R"({"op": "gather_masks", "N": [1, 2], "ranks": 2, "arch": "90"})", "mine");
  const ListedShape& second = list.shapes()[1];
  CHECK(ShapeList().size() == 0 && list.size() == 2 && second.op == "gather_masks" && second.shape.at("N") == "2");
  CHECK(second.ranks == 2 && second.arch == "sm_90" && has(second.where, "mine"));
  std::ofstream("list.jsonl") << list.joined(ShapeList::parse(kOwn, "own")).joined(list).lines();
  CHECK(ShapeList::read("list.jsonl").size() == 4 && ShapeList::read("list.jsonl").shapes().size() == 2);
  CHECK(throws(ErrorKind::argument, [] { ShapeList::parse(R"({"op": "gather_masks", "N": 1, "Q": 1})", "wrong"); }));
  const ListedShape named{.op = "group", .shape = {}, .ranks = 2, .arch = "sm_90", .where = "here"};
  CHECK(ListedShape{"group", {}, 2, "sm_90", "here"}.arch == named.arch);
}

void bundles() {
  Engine engine({.cache_dir = "tuned", .device = Backend::emulator});
  const Trial trials[]{{"sift", true, 100}, {.name = "product", .right = true, .microseconds = 50}};
  const Shape shape{{"N", "3"}, {"H", "10"}, {"W", "10"}};
  CHECK(store_winner(engine, find_operator("suppress_masks"), shape, 1, trials) == "product");
  CHECK(store_winner(engine, find_operator("suppress_masks"), shape, 1, std::span(trials, 1), Device::host()) ==
        "sift");

  std::pair<std::size_t, std::size_t> progress;
  const ShapeList own = ShapeList::parse(kOwn, "own");
  const BundleReport made =
      precompile(engine, {.shapes = own,
                          .archs = {"9.0"},
                          .output = "bundle",
                          .jobs = 1,
                          .progress = [&](std::size_t done, std::size_t total) { progress = {done, total}; },
                          .tuned_in = {}});
  CHECK(made.archs == std::vector<std::string>{"sm_90"} && made.shapes == 2 && made.kernels == 2 && made.compiled == 2);
  CHECK(made.stale.empty() && progress.first == 2 && progress.second == 2);
  CHECK(archs_of_bundle("bundle") == made.archs && archs_of_bundle("tuned").empty());
  CHECK(clear_cache("tuned", true).removed == 1 && !fs::exists("tuned/tuning.jsonl"));
  precompile(engine, Precompile{own, {"sm_90"}, "second", 1, {}, {"bundle"}});
  CHECK(fs::exists("second/tuning.jsonl"));

  Engine serving({.cache_dir = "cache", .bundles = {{"bundle"}}});
  const KernelRecord hit = serving.build(store(1), "sm_90"), other = serving.build(store(3), "sm_90");
  CHECK(hit.origin == Origin::bundle && serving.stats().bundle_hits == 1 && other.origin == Origin::compiled);
  fs::remove(hit.path);
  fs::copy(other.path, "bundle/sm_90");
  const auto checked = verify_cache("bundle");
  CHECK(count(checked, State::sound) == 1 && count(checked, State::missing) == 1 && count(checked, State::stale) == 1);
  const BundleReport mended = precompile(engine, {.output = "bundle"});
  CHECK(mended.compiled == 1 && mended.stale.size() == 1);
  CHECK(throws(ErrorKind::argument, [] { clear_cache("bundle"); }));
}

void upkeep() {
  Engine engine({.cache_dir = "cache"});
  const CacheEntry entry = list_cache("cache").at(0);
  CHECK(fs::file_size(entry.path) == entry.bytes && entry.arch == "sm_90" && entry.label == "store-N=3");
  CHECK(entry.state == State::unchecked && entry.unused_for < Seconds(3600) && list_cache("absent").empty());
  CHECK(has(verify_cache("cache").at(0).compiler, "NVRTC"));

  engine.build(store(4), "sm_90");
  fs::resize_file(entry.path, 100);
  CHECK(count(verify_cache("cache"), State::damaged) == 1 && count(verify_cache("cache"), State::partial) == 0);
  const Removal pruned = prune_cache("cache", {.max_bytes = 1 << 20, .unused_for = Seconds(3600)});
  CHECK(pruned.removed == 1 && pruned.removed_bytes == 100 && pruned.kept == 1 && pruned.kept_bytes > 100);
  CHECK(prune_cache("cache", Pruning{0, std::nullopt}).removed == 1 && clear_cache("cache").removed == 0);
}

// What the library returns, a program may make too: for a mock, or to sum them.
void results() {
  CHECK(Stats{1, 2, 3, 4}.generic_launches ==
        Stats{.compiles = 1, .disk_hits = 2, .generic_launches = 3, .bundle_hits = 4}.generic_launches);
  CHECK(Removal{1, 2, 3, 4}.kept == Removal{.removed = 1, .removed_bytes = 2, .kept = 3, .kept_bytes = 4}.kept);
  CHECK(PlanRecord{"op", "plan"}.plan == PlanRecord{.op = "op", .plan = "plan"}.plan);
  CHECK(Finding{"gpu", true, "found"}.detail == Finding{.name = "gpu", .usable = true, .detail = "found"}.detail);
  CHECK(BundleReport{{"sm_90"}, 1, 2, 3, {}}.kernels ==
        BundleReport{.archs = {"sm_90"}, .shapes = 1, .kernels = 2, .compiled = 3, .stale = {}}.kernels);
  CHECK(DeviceInfo{Device::host(), "name", "arch", 1, 2, 3}.arch == DeviceInfo{.device = Device::host(),
                                                                               .name = "name",
                                                                               .arch = "arch",
                                                                               .multiprocessors = 1,
                                                                               .shared_bytes_per_block = 2,
                                                                               .memory_bytes = 3}
                                                                        .arch);
  CHECK(KernelRecord{"name", "arch", "key", "path", Origin::disk, 1, 2}.key == KernelRecord{.name = "name",
                                                                                            .arch = "arch",
                                                                                            .key = "key",
                                                                                            .path = "path",
                                                                                            .origin = Origin::disk,
                                                                                            .bytes = 1,
                                                                                            .milliseconds = 2}
                                                                                   .key);
  CHECK(CacheEntry{"path", "arch", "label", 1, Seconds(2), State::sound, "cc"}.label ==
        CacheEntry{.path = "path",
                   .arch = "arch",
                   .label = "label",
                   .bytes = 1,
                   .unused_for = Seconds(2),
                   .state = State::sound,
                   .compiler = "cc"}
            .label);
}

int main() {
  lists();
  bundles();
  upkeep();
  results();
}
