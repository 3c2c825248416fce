#include "jit/program.hpp"

#include <sys/resource.h>

#include <fstream>
#include <set>

#include "jit/compilers.hpp"
#include "plan/built_in.hpp"
#include "support/backends.hpp"

namespace shapejit::testing {
namespace {

using detail::make_program;

constexpr detail::Arch kHopper{.sm = 90};

KernelSpec plain() {
  return {.source = "#include \"a.h\"\n__global__ void k() {}",
          .entry = "k",
          .constants = {{"N", 1}},
          .headers = {{"a.h", ""}}};
}

TEST(ProgramKey, ChangesWithAllThatTheBinaryDependsOn) {
  const std::vector<std::function<void(KernelSpec&)>> changes{[](KernelSpec&) {},
                                                              [](KernelSpec& spec) { spec.source += ' '; },
                                                              [](KernelSpec& spec) { spec.entry = "other"; },
                                                              [](KernelSpec& spec) { spec.constants[0].value = 2; },
                                                              [](KernelSpec& spec) { spec.constants[0].value = 1U; },
                                                              [](KernelSpec& spec) { spec.headers["a.h"] = " "; },
                                                              [](KernelSpec& spec) { spec.options = {"-DA", "B"}; },
                                                              [](KernelSpec& spec) { spec.options = {"-DAB"}; },
                                                              [](KernelSpec& spec) { spec.arch_specific = true; }};
  std::set<std::string> keys{make_program(plain(), {.sm = 80}).key, make_program(plain(), detail::kEmulatorArch).key};
  for (const auto& change : changes) {
    KernelSpec spec = plain();
    change(spec);
    keys.insert(make_program(spec, kHopper).key);
  }
  EXPECT_EQ(keys.size(), changes.size() + 2);
}

TEST(ProgramKey, FollowsIncludedFilesButNotTheirPlaceOrTheirNeighbours) {
  const auto key_with = [](const std::string& inner, const std::string& unrelated, bool as_option) {
    const auto folder = fresh_folder();
    std::filesystem::create_directory(folder / "sub");
    std::ofstream(folder / "sub" / "outer.h") << "#define INNER \"inner.h\"\n  #  include INNER\n#include \"outer.h\"";
    std::ofstream(folder / "sub" / "inner.h") << inner;
    std::ofstream(folder / "unrelated.h") << unrelated;
    KernelSpec spec{.source = "#include <sub/outer.h>", .entry = "k"};
    (as_option ? spec.options : spec.include_paths).push_back((as_option ? "-I" : "") + folder.string());
    return make_program(spec, kHopper).key;
  };
  EXPECT_EQ(key_with("1", "1", false), key_with("1", "2", true));
  EXPECT_NE(key_with("1", "1", false), key_with("2", "1", false));
}

TEST(ProgramKey, KnowsWhichHeaderHasWhichText) {
  const auto folder = fresh_folder();
  const KernelSpec spec{
      .source = "#include <a.h>\n#include <b.h>\n#include <c.h>", .entry = "k", .include_paths = {folder}};
  std::set<std::string> keys;
  for (unsigned texts = 0; texts < 8; ++texts) {
    for (unsigned i = 0; i < 3; ++i) std::ofstream(folder / std::array{"a.h", "b.h", "c.h"}.at(i)) << (texts >> i & 1);
    keys.insert(detail::make_program(spec, {.sm = 90}).key);
  }
  EXPECT_EQ(keys.size(), 8U);
}

TEST(Program, HoldsOnlyTheBuiltInHeadersThatItReaches) {
  const auto headers = make_program(detail::barrier_spec(2), kHopper).headers;
  EXPECT_TRUE(headers.contains("shapejit/common/abi.cuh"));
  EXPECT_FALSE(headers.contains("shapejit/common/mma.cuh"));
}

TEST(Program, OddNamesAreRefusedOrStayData) {
  const auto error_with = [](const std::function<void(KernelSpec&)>& change) {
    KernelSpec spec = plain();
    change(spec);
    return error_of(ErrorKind::argument, [&] { make_program(spec, kHopper); });
  };
  EXPECT_THAT(error_with([](KernelSpec& spec) { spec.constants[0].name = "N = 1; int M"; }),
              HasSubstr("not a C++ identifier"));
  EXPECT_THAT(error_with([](KernelSpec& spec) { spec.constants.push_back({"N", 2}); }), HasSubstr("given twice"));
  EXPECT_THAT(error_with([](KernelSpec& spec) { spec.entry = "k\"\n"; }), HasSubstr("must name a __global__ function"));
  EXPECT_THAT(error_with([](KernelSpec& spec) { spec.headers["../b.h"] = ""; }), HasSubstr("relative path"));
  EXPECT_THAT(error_with([](KernelSpec& spec) { spec.options = {"-arch=sm_80"}; }), HasSubstr("not allowed"));

  KernelSpec spec = plain();
  spec.name = "../\"odd\"\nname";
  const auto folder = fresh_folder();
  EXPECT_EQ(std::filesystem::path(Engine({.cache_dir = folder}).build(spec, "sm_90").path).parent_path(),
            folder / "sm_90");
}

TEST(Nvrtc, ReportsTheUsersLineAndLeavesTheStackLimitAlone) {
  rlimit before{};
  rlimit after{};
  ::getrlimit(RLIMIT_STACK, &before);
  const KernelSpec spec{
      .source = "\n__global__ void k() { oops; }", .entry = "k", .constants = {{"T", DType::bf16}}, .name = "mine.cu"};
  EXPECT_THAT(error_of(ErrorKind::compile, [&] { Engine(options_for(Backend::cuda)).build(spec, "sm_90"); }),
              HasSubstr("mine.cu(2): error"));
  ::getrlimit(RLIMIT_STACK, &after);
  EXPECT_EQ(after.rlim_cur, before.rlim_cur);
}

TEST(Nvrtc, DescribesParametersAsTheHostDoes) {
  enum class Mode : std::uint8_t {};
  struct Pair {
    double a, b;
  };
  const KernelSpec spec{.source = R"(enum class Mode : unsigned char {}; struct Pair { double a, b; };
                                     __global__ void k(const float* __restrict__, Pair, const Pair*, void*, bool, long, Mode, int**) {})",
                        .entry = "k"};
  using Host = Kernel<void(const float*, Pair, const Pair*, void*, bool, long, Mode, int**)>;
  EXPECT_THAT(detail::compile_with_nvrtc(make_program(spec, kHopper)).parameters,
              ::testing::ElementsAreArray(Host::kParameters));
}

}  // namespace
}  // namespace shapejit::testing
