// Bundles that cannot be read, and bundles of links.
#include "core/files.hpp"
#include "core/text.hpp"
#include "support/other_user.hpp"
#include "support/ranks.hpp"
#include "support/small_kernel.hpp"

namespace shapejit::testing {
namespace {

namespace fs = std::filesystem;

BundleReport add_to(const fs::path& bundle, int value) {
  Engine engine({.cache_dir = fresh_folder()});
  const std::string list =
      detail::text(R"({{"define": "store", "source": "{}"}} {{"template": "store", "constants": {{"N": {}}}}})",
                   spec_with(value).source, value);
  return precompile(engine, {.shapes = ShapeList::parse(list, "list"), .archs = {"emulator"}, .output = bundle});
}

int served_from(const fs::path& bundle, int value) {
  Engine engine({.cache_dir = run_folder() / "no-cache",
                 .device = Backend::emulator,
                 .bundles = std::vector<std::string>{bundle},
                 .jit = Jit::off});
  return stored_by(engine, engine.compile<void(int*)>(spec_with(value)));
}

std::string failure_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

void expect_cause(const fs::path& bundle, const std::string& cause, const fs::path& culprit) {
  const auto names_it = AllOf(HasSubstr(cause), HasSubstr(culprit), ::testing::Not(HasSubstr("not precompiled")));
  stderr_of([&] { EXPECT_THAT(failure_of([&] { served_from(bundle, 1); }), names_it); });
  EXPECT_THAT(failure_of([&] { verify_cache(bundle); }), names_it);
}

std::map<std::string, std::string> snapshot_of(const fs::path& folder) {
  std::map<std::string, std::string> all;
  for (const auto& each : fs::recursive_directory_iterator(folder))
    all[each.path()] = detail::read_file(each).value_or("");
  return all;
}

TEST(BundleFiles, AMissingPermissionIsNamed) {
  in_processes(1, [](int, const AllGather&) {
    const fs::path bundle = reachable_folder();
    add_to(bundle, 1);
    for (const fs::path& part :
         {bundle, bundle / "emulator", bundle / "bundle.json", fs::path(list_cache(bundle).at(0).path)}) {
      const fs::perms before = fs::status(part).permissions();
      fs::permissions(part, fs::perms::none);
      {
        const AsUser service(kAlice);
        expect_cause(bundle, "Permission denied", part);
      }
      fs::permissions(part, before);
    }
  });
}

TEST(BundleFiles, ALinkThatLeadsNowhereIsNamedAndRebuilt) {
  const fs::path bundle = fresh_folder(), gone = fresh_folder() / "gone";
  add_to(bundle, 1);
  for (const fs::path& part : {fs::path(list_cache(bundle).at(0).path), bundle / "emulator", bundle / "bundle.json"}) {
    fs::remove_all(part);
    fs::create_symlink(gone, part);
    expect_cause(bundle, "is a link to " + gone.string(), part);
    if (part.filename() == "bundle.json") break;
    EXPECT_EQ(add_to(bundle, 1).compiled, 1U);
    EXPECT_EQ(served_from(bundle, 1), 1);
  }
  EXPECT_FALSE(fs::exists(gone));
}

TEST(BundleFiles, LinksWorkAndWhatTheyLeadToNeverChanges) {
  const fs::path store = fresh_folder();
  add_to(store, 1);
  const std::string stale = "old-" + std::string(32, 'a') + ".kernel";
  for (const bool with_stale : {false, true}) {
    if (with_stale) detail::replace_file(store / "emulator" / stale, "old");
    const auto before = snapshot_of(store);
    for (const bool whole_folder : {false, true}) {
      const fs::path bundle = fresh_folder();
      if (!whole_folder) fs::create_directory(bundle / "emulator");
      for (const auto& each : fs::recursive_directory_iterator(store)) {
        const fs::path link = bundle / each.path().lexically_relative(store);
        if (!fs::exists(link)) fs::create_symlink(each.path().lexically_relative(link.parent_path()), link);
      }
      EXPECT_EQ(served_from(bundle, 1), 1);
      EXPECT_EQ(list_cache(bundle).size(), with_stale ? 2U : 1U);
      EXPECT_EQ(verify_cache(bundle).at(0).state, CacheEntry::State::sound);

      const BundleReport again = add_to(bundle, 1);
      EXPECT_EQ(std::pair(again.compiled, again.stale.size()), std::pair(0UL, with_stale ? 1UL : 0UL));
      EXPECT_EQ(fs::is_symlink(bundle / "emulator"), whole_folder && !with_stale);
      EXPECT_EQ(add_to(bundle, 2).compiled, 1U);
      EXPECT_EQ(served_from(bundle, 1) + served_from(bundle, 2), 3);
      EXPECT_EQ(snapshot_of(store), before);
    }
  }
}

}  // namespace
}  // namespace shapejit::testing
