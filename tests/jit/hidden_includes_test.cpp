#include "core/files.hpp"
#include "core/text.hpp"
#include "deploy/required_kernels.hpp"
#include "jit/compilers.hpp"
#include "jit/includes.hpp"
#include "support/backends.hpp"
#include "support/small_kernel.hpp"

namespace shapejit::testing {
namespace {

namespace fs = std::filesystem;

const std::string kStoresValue = "\n__global__ void store(int* out) { *out = VALUE; }\n";
const std::string kPasting = "#define Q(x) #x\n#define STR(x) Q(x)\n#define P(a, b) a##b\n#define CAT(a, b) P(a, b)\n";

void write_header(const fs::path& file, const std::string& contents) {
  fs::create_directories(file.parent_path());
  detail::replace_file(file, contents);
}

std::string key_of(const KernelSpec& spec, detail::Arch arch = {.sm = 90}) {
  return detail::make_program(spec, arch).key;
}

std::string key_through_a_list(const KernelSpec& spec, const fs::path& removed) {
  const detail::ListedKernel kernel = detail::capture(spec);
  const std::string list = detail::format_definition(*kernel.of) + '\n' + detail::format_kernel_line(kernel);
  fs::remove_all(removed);
  return detail::RequiredKernels(ShapeList::parse(list, "list"), std::array<std::string, 1>{"sm_90"}, {})
      .items()
      .at(0)
      .name.key;
}

TEST(HiddenIncludes, AnEditChangesTheKeyHoweverTheHeaderIsNamed) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> ways{
      {"# /* a\nb */ include \"v900.h\"", {}},
      {"#include /* \"other.h\" */ \"v900.h\"", {}},
      {"#include \\\r\n\"v900.h\"\r\n", {}},
      {"#inc\\\nlude \"v9\\\n00.h\"", {}},
      {"%:include <v900.h>", {}},
      {"#\f\vinclude <v900.h>", {}},
      {"auto a = R\"x(\" /* )x\"; int b = 1'0; // /*\n#/**/include <v900.h>", {}},
      {"#if 0\nit's\n#if 1\n#else\n#endif\n#else\n%:include <v900.h>\n#endif", {}},
      {kPasting + "#include STR(CAT(v, 900).h)", {}},
      {kPasting + "#include STR(CAT(v, SIZE).h)", {"-DSIZE=900"}},
      {kPasting + "#include STR(NAME)", {"-D", "NAME=v900.h"}},
      {"#define H <STEM.h>\n#include H", {"--define-macro=STEM=v900"}},
      {kPasting + "#include STR(CAT(v, __CUDA_ARCH__).h)", {}},
      {kPasting + "#define FOR_900 STR(v900.h)\n#include CAT(FOR_, __CUDA_ARCH__)", {}},
      {kPasting + "#ifdef NO\n#define S 1\n#else\n#define S 900\n#endif\n#include STR(CAT(v, S).h)", {}},
      {kPasting + "#include STR(v900.h)\n#define v900 1", {}},
      {"#define Q(...) #__VA_ARGS__\n#define F(a, ...) Q(a##__VA_ARGS__.h)\n#include F(v, 900)", {}},
      {"#include \"names.h\"\n#include NAMED(v900)", {}}};
  for (const auto& [directive, options] : ways) {
    const fs::path folder = fresh_folder();
    const KernelSpec spec{
        .source = directive + kStoresValue, .entry = "store", .include_paths = {folder}, .options = options};
    write_header(folder / "names.h", "#define Q(x) #x\n#define NAMED(x) Q(x.h)\n");
    write_header(folder / "v900.h", "#error the compiler reads this\n");
    const detail::Program before = detail::make_program(spec, {.sm = 90});
    EXPECT_THAT(error_of(ErrorKind::compile, [&] { detail::compile_program(before); }),
                HasSubstr("the compiler reads this"))
        << directive;
    write_header(folder / "v900.h", "#define VALUE 2\n");
    const std::string after = key_of(spec);
    EXPECT_NE(after, before.key) << directive;
    write_header(folder / "unrelated.h", "");
    EXPECT_EQ(key_of(spec), after) << directive;
    EXPECT_EQ(key_through_a_list(spec, folder), after) << directive;
  }
}

TEST(HiddenIncludes, AHeaderThatIsOnlyAskedForChangesTheKeyByAppearing) {
  for (const std::string& condition :
       {std::string("#if __has_include(<a/b.h>)"), std::string("#if 0\n#elif __has_include ( \"a/b.h\" )"),
        std::string("#define HAS(x) __has_include(x)\n#if HAS(<a/b.h>)"),
        kPasting + "#define THERE __has_include(STR(a/b.h))\n#if THERE"}) {
    const fs::path folder = fresh_folder();
    const KernelSpec spec{.source = condition + "\n#endif", .entry = "k", .include_paths = {folder}};
    const std::string before = key_of(spec);
    write_header(folder / "a" / "b.h", "");
    EXPECT_NE(key_of(spec), before) << condition;
  }
}

TEST(HiddenIncludes, ANameWithTooManyReadingsPutsEveryFileInTheKey) {
  const fs::path folder = fresh_folder();
  KernelSpec spec{.source = kPasting, .entry = "k", .include_paths = {folder}};
  std::string name;
  for (int i = 0; i < 30; ++i) {
    spec.source += detail::text("#define d{} x\n", i);
    name += detail::text("d{}/", i);
  }
  spec.source += "#include STR(" + name + "v.h)";
  const std::string before = key_of(spec);
  write_header(folder / "any" / "thing.h", "");
  EXPECT_NE(key_of(spec), before);
}

TEST(HiddenIncludes, PlainSourcesHaveNone) {
  const fs::path folder = fresh_folder();
  write_header(folder / "sub" / "a.h", "#define INNER \"b.h\"\n#include INNER\n#include \"../c.h\"\n");
  for (const char* name : {"sub/b.h", "c.h", "unread.h"}) write_header(folder / name, name);
  const KernelSpec spec{.source =
                            "#if __has_include(<c.h>)\n#include <c.h>\n#endif\n#include <sub/a.h>\n"
                            "// %:include <unread.h>\n#if 0\n%:include <unread.h>\n#endif\n#include <cuda_fp16.h>",
                        .entry = "k",
                        .include_paths = {folder}};
  const detail::Program program = detail::make_program(spec, {.sm = 90});
  const detail::Includes plain = detail::find_includes(program.source, {}, spec.include_paths);
  detail::Includes all = plain;
  detail::add_hidden_includes(program, {}, all);
  EXPECT_EQ(all.from_disk, plain.from_disk);
  EXPECT_EQ(all.from_memory, plain.from_memory);
}

TEST(HiddenIncludes, AHeaderThatIsEditedAfterItsKeyWasMadeIsNotCompiledUnderIt) {
  const fs::path folder = fresh_folder();
  write_header(folder / "v.h", "#define VALUE 1\n");
  const detail::Program program = detail::make_program(
      {.source = "#include <v.h>" + kStoresValue, .entry = "store", .include_paths = {folder}}, {.sm = 90});
  write_header(folder / "v.h", "#define VALUE 2\n");
  EXPECT_THAT(error_of(ErrorKind::compile, [&] { detail::compile_program(program); }), HasSubstr("changed"));
}

TEST(HiddenIncludes, NvrtcLooksBesideAHeaderFromMemoryInTheWorkingDirectory) {
  const fs::path folder = fresh_folder(), before = fs::current_path();
  const KernelSpec spec{.source = "#include <m.h>", .entry = "k", .headers = {{"m.h", "#include \"v.h\""}}};
  fs::current_path(folder);
  const std::string without = key_of(spec);
  write_header(folder / "v.h", "");
  EXPECT_NE(key_of(spec), without);
  fs::current_path(before);
}

using EditedHeaders = OnEmulator;

TEST_F(EditedHeaders, OneEngineRunsWhatIsOnDiskNow) {
  const fs::path first = fresh_folder(), second = fresh_folder();
  const KernelSpec spec{.source = "// old line ends\r#include <wrap.h>\r" + kStoresValue,
                        .entry = "store",
                        .headers = {{"wrap.h", "#include_next <wrap.h>\n"}},
                        .include_paths = {first, second}};
  for (const auto& [folder, value] : {std::pair(second, 1), std::pair(second, 2), std::pair(first, 3)}) {
    write_header(folder / "wrap.h", detail::text("#define VALUE {}\n", value));
    EXPECT_EQ(stored_by(engine, engine.compile<void(int*)>(spec)), value);
  }
}

TEST(OddPaths, ServeEveryCompilerATraceAndABundle) {
  for (const std::string odd : {"caf\u00E9", "caf\xE9 x"}) {
    const fs::path root = fresh_folder() / odd;
    write_header(root / "real" / "v.h", "#define VALUE 7\n");
    fs::create_directory(root / "include");
    fs::create_symlink(root / "real" / "v.h", root / "include" / "v.h");
    const ScopedVariable temporary("TMPDIR", root.c_str());
    const KernelSpec spec{
        .source = "#include <v.h>" + kStoresValue, .entry = "store", .include_paths = {root / "include"}};
    Engine tracing({.cache_dir = root / "cache", .device = Backend::emulator, .trace = root / "trace"});
    EXPECT_EQ(stored_by(tracing, tracing.compile<void(int*)>(spec)), 7);
    precompile(tracing,
               {.shapes = ShapeList::read(root / "trace"), .archs = {"sm_90", "emulator"}, .output = root / "bundle"});

    Options options{
        .cache_dir = root / "other", .device = Backend::emulator, .bundles = std::vector<std::string>{root / "bundle"}};
    Engine serving(options);
    EXPECT_EQ(stored_by(serving, serving.compile<void(int*)>(spec)), 7);
    EXPECT_EQ(serving.build(spec, "sm_90").origin, Origin::bundle);
    EXPECT_EQ(serving.stats().compiles, 0U);

    options.debug_dir = root / "debug";
    Engine debugging(options);
    EXPECT_EQ(stored_by(debugging, debugging.compile<void(int*)>(spec)), 7);
    EXPECT_EQ(debugging.build(spec, "sm_90").origin, Origin::compiled);
  }
}

}  // namespace
}  // namespace shapejit::testing
