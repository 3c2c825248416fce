#include "core/arch.hpp"
#include "support/backends.hpp"

namespace shapejit::testing {
namespace {

TEST(Options, ComeFromTheEnvironmentUnlessGiven) {
  const ScopedVariable device("SHAPEJIT_DEVICE", "Emulator");
  const ScopedVariable timeout("SHAPEJIT_TIMEOUT", "2.5");
  const ScopedVariable chosen("SHAPEJIT_CACHE_DIR", nullptr);
  const ScopedVariable caches("XDG_CACHE_HOME", "/caches");
  const Options implied = Engine().options();
  EXPECT_EQ(implied.device, Backend::emulator);
  EXPECT_EQ(implied.timeout, Seconds(2.5));
  EXPECT_EQ(implied.cache_dir, "/caches/shapejit");
  EXPECT_EQ(Engine({.device = Backend::cuda}).options().device, Backend::cuda);
}

TEST(Options, AWrongVariableIsNamed) {
  for (const auto& [name, value] : std::vector<std::pair<const char*, const char*>>{{"SHAPEJIT_DEVICE", "cpu"},
                                                                                    {"SHAPEJIT_TIMEOUT", "soon"},
                                                                                    {"SHAPEJIT_TIMEOUT", "0"},
                                                                                    {"SHAPEJIT_TIMEOUT", "nan"},
                                                                                    {"SHAPEJIT_LOG", "loud"}}) {
    const ScopedVariable wrong(name, value);
    EXPECT_THAT(error_of(ErrorKind::argument, [] { const Engine engine; }), AllOf(HasSubstr(name), HasSubstr(value)));
  }
}

TEST(Names, ArchitecturesAndTypesHaveTheirUsualSpellings) {
  for (const char* name : {"sm_90", "90", "9.0", "SM90"}) EXPECT_EQ(detail::parse_arch(name).name(), "sm_90");
  EXPECT_EQ(detail::parse_arch("10.0a").name(), "sm_100a");
  for (const char* name : {"", "sm_", "9", "hopper", "sm_90/x"})
    error_of(ErrorKind::argument, [&] { detail::parse_arch(name); });
  for (const char* name : {"bf16", "BFloat16", "torch.bfloat16"}) EXPECT_EQ(parse_dtype(name), DType::bf16);
  EXPECT_EQ(parse_dtype("fp16"), DType::f16);
  EXPECT_THAT(error_of(ErrorKind::argument, [] { parse_dtype("f8"); }), HasSubstr("'f8' is not a type"));
}

TEST(Tensors, KnowWhetherTheyAreContiguous) {
  const auto is_contiguous = [](const Dims& sizes, const Dims& strides) {
    return Tensor(nullptr, DType::f32, sizes, strides, Device::host()).is_contiguous();
  };
  EXPECT_TRUE(is_contiguous({}, {}));
  EXPECT_TRUE(is_contiguous({2, 3, 4}, {12, 4, 1}));
  EXPECT_TRUE(is_contiguous({2, 1, 4}, {4, 99, 1}));
  EXPECT_FALSE(is_contiguous({2, 3, 4}, {15, 5, 1}));
  EXPECT_FALSE(is_contiguous({3, 4}, {1, 3}));
  EXPECT_FALSE(is_contiguous({3, 4}, {0, 1}));
  EXPECT_FALSE(is_contiguous({4}, {-1}));
}

TEST(Tensors, ImpossibleSizesAreRefused) {
  const auto error_with = [](const Dims& sizes, const Dims& strides) {
    return error_of(ErrorKind::argument, [&] { Tensor(nullptr, DType::f32, sizes, strides, Device::host()); });
  };
  EXPECT_THAT(error_with({-1}, {1}), HasSubstr("negative"));
  EXPECT_THAT(error_with({1L << 40, 0, 1L << 40}, {0, 0, 0}), HasSubstr("too large"));
  EXPECT_THAT(error_with({2, 2}, {1}), HasSubstr("needs 2 strides"));
  EXPECT_THAT(error_with({4}, {1L << 62}), HasSubstr("reach past"));
}

}  // namespace
}  // namespace shapejit::testing
