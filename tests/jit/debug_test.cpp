#include "core/files.hpp"
#include "support/backends.hpp"
#include "support/small_kernel.hpp"

namespace shapejit::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Not;

fs::path only_file_named(const fs::path& root, const std::string& name) {
  std::vector<fs::path> found;
  for (const auto& entry : fs::recursive_directory_iterator(root)) {
    if (entry.path().filename() == name) found.push_back(entry.path());
  }
  EXPECT_EQ(found.size(), 1U) << name;
  return found.at(0);
}

TEST(DebugDir, KeepsTheFilesThatTheCubinsLinesName) {
  const fs::path kept = fresh_folder() / "zum Prüfen";
  const KernelSpec spec{.source = "#include \"sub/twice.h\"\n__global__ void store(int* out) { *out = twice(*out); }",
                        .entry = "store",
                        .constants = {{"N", 21}},
                        .headers = {{"sub/twice.h", "\xEF\xBB\xBF__device__ int twice(int x) { return x * N; }"}}};
  Engine({.debug_dir = kept}).build(spec, "sm_90");
  const fs::path source = only_file_named(kept, "store.cu");
  EXPECT_THAT(detail::read_file(source).value(),
              AllOf(HasSubstr("constexpr int N = 21;"), HasSubstr(spec.source), Not(HasSubstr("#line"))));
  EXPECT_THAT(detail::read_file(only_file_named(kept, "twice.h")).value(), HasSubstr("return x * N;"));
  EXPECT_THAT(detail::read_file(only_file_named(kept, "store.cubin")).value(),
              AllOf(HasSubstr(".debug_line"), HasSubstr(source.parent_path().filename().string() + "/include/sub"),
                    HasSubstr("store.cu")));
}

TEST(DebugDir, ACompileErrorNamesTheKeptLine) {
  const fs::path kept = fresh_folder();
  const KernelSpec spec{.source = "\n__global__ void k() { missing(); }", .entry = "k", .constants = {{"N", 1}}};
  const std::string message = error_of(ErrorKind::compile, [&] { Engine({.debug_dir = kept}).build(spec, "sm_90"); });
  const fs::path source = only_file_named(kept, "k.cu");
  const std::string whole = detail::read_file(source).value();
  const auto line = std::ranges::count(whole.substr(0, whole.find("missing")), '\n') + 1;
  EXPECT_THAT(message, HasSubstr(source.string() + "(" + std::to_string(line) + ")"));
}

TEST(DebugDir, NeitherReadsNorWritesTheCache) {
  const fs::path cache = fresh_folder();
  const KernelRecord plain = build_in(cache, 1);
  const auto entry = detail::read_file(plain.path);
  {
    const ScopedVariable debug("SHAPEJIT_DEBUG_DIR", fresh_folder().c_str());
    EXPECT_EQ(build_in(cache, 1).origin, Origin::compiled);
    EXPECT_EQ(build_in(cache, 2).path, "");
  }
  EXPECT_EQ(detail::read_file(plain.path), entry);
  EXPECT_EQ(build_in(cache, 2).origin, Origin::compiled);
}

TEST(DebugDir, SaysWhenItCannotWork) {
  EXPECT_THAT(error_of(ErrorKind::argument, [] { Engine({.debug_dir = "a\"b"}); }), HasSubstr("no quote"));
  EXPECT_THAT(error_of(ErrorKind::argument, [] { Engine({.jit = Jit::off, .debug_dir = "kept"}); }),
              HasSubstr("SHAPEJIT_JIT is off"));
  EXPECT_THAT(
      error_of(ErrorKind::unavailable, [] { Engine({.debug_dir = "/dev/null/kept"}).build(spec_with(1), "90"); }),
      HasSubstr("SHAPEJIT_DEBUG_DIR"));
}

}  // namespace
}  // namespace shapejit::testing
