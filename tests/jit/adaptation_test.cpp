// Sources that were written for nvcc, and what C++ programs can ask of their kernels.
#include "jit/adaptation.hpp"

#include <random>

#include "support/backends.hpp"

namespace shapejit::testing {
namespace {

std::string adapted(const std::string& source) {
  return detail::adapt(detail::make_program({.source = source, .entry = "k"}, {.sm = 90}), detail::Keep::device_code)
      .program.source;
}

TEST(Adaptation, KeepsWhatDeviceCodeNames) {
  const std::string kernel = "\n__global__ void k() { Wanted; }";
  for (const char* stays : {"const int Wanted(5);", "constexpr int other = 1, Wanted = 2;", "enum { other, Wanted };",
                            "typedef float (*Wanted)(int);", "struct ALIGN(16) Wanted final : Base<int> {};",
                            "template <class T, bool B = sizeof(T) == 4> constexpr int Wanted<T*> = 1;",
                            "template <> struct cub::Traits<float> {};", "namespace Wanted = cooperative_groups;",
                            "CUTLASS_DEVICE void f() {}", "__device__ bool operator<(A a, A b) { return true; }"})
    EXPECT_THAT(adapted("void host() {}" + (stays + kernel)), HasSubstr(stays));
  for (const char* goes : {"int Wanted = gone;", "__host__ void Wanted(gone x);", "const int unnamed = gone;",
                           "std::enable_if_t<(N > 1)> Wanted() { gone; }", "A::A() : a{1}, b{2} { gone; }",
                           "__global__ void other() { gone; }", "REGISTER(gone)", "auto f = [](int) { gone; };",
                           "extern \"C\" { void f() { gone; } }", "template <> struct std::hash<A> { gone x; };"}) {
    const std::string source = adapted(goes + kernel);
    EXPECT_THAT(source, HasSubstr(kernel)) << goes;
    EXPECT_EQ(source.find("gone"), std::string::npos) << goes;
  }
}

TEST(Adaptation, KeepsTheLinesOfAnyText) {
  const std::vector<std::string> words{"(",          ")",          "{",           "}",         "[",         "<",
                                       ">",          ";",          "=",           ":",         "::",        ",",
                                       "a",          "MACRO",      "struct",      "namespace", "operator",  "extern",
                                       "template",   "__device__", "\"",          "\n",        "\n#if A\n", "\n#else\n",
                                       "\n#endif\n", "\n#define ", "\n#include ", "##"};
  std::mt19937 random(std::seed_seq::result_type{1});  // NOLINT(bugprone-random-generator-seed)
  const auto lines = [](const std::string& source) { return std::ranges::count(source, '\n'); };
  const auto added = lines(adapted(""));
  for (int round = 0; round < 300; ++round) {
    std::string source;
    for (int i = 0; i < round % 30; ++i) source += words[random() % words.size()] + " ";
    ASSERT_EQ(lines(adapted(source)), lines(source) + added) << source;
  }
}

struct Modules : OnBoth {};
SHAPEJIT_ON_BOTH(Modules);

TEST_P(Modules, AKernelTellsOfItsTypesAndVariables) {
  const KernelSpec spec{.source = R"(
    __constant__ int step;
    __device__ int total;
    extern "C" __global__ void add(const T*, unsigned times, void*) { total += step * times; })",
                        .entry = "add",
                        .constants = {{"T", DType::bf16}}};
  const std::vector<Parameter> parameters = engine.compile_untyped(spec).parameters();
  EXPECT_EQ(parameters.at(0).dtype, DType::bf16);
  EXPECT_EQ(parameters.at(1).dtype, DType::u32);
  EXPECT_EQ(parameters.at(2).dtype, std::nullopt);
  EXPECT_GT(engine.usage(spec, "sm_80").registers, 0);

  const auto add = engine.compile<void(const void*, unsigned, void*)>(spec);
  std::array value{7};
  add.write("step", std::as_bytes(std::span(value)));
  add({.grid = 0}, nullptr, 100, nullptr);
  add({}, nullptr, 3, nullptr);
  add.read("total", std::as_writable_bytes(std::span(value)));
  EXPECT_EQ(value[0], 21);
  EXPECT_EQ(add.variable("total").elements(), 4);
}

TEST(ElementTypes, EightBitFloatsRoundToEvenAndSaturate) {
  const auto rounded = [](DType dtype, double value) {
    Array one(dtype, {1});
    one.set(0, value);
    return one.get(0);
  };
  EXPECT_EQ(rounded(DType::f8_e4m3, 17), 16);
  EXPECT_EQ(rounded(DType::f8_e4m3, -19), -20);
  EXPECT_EQ(rounded(DType::f8_e4m3, 1e9), 448);
  EXPECT_EQ(rounded(DType::f8_e4m3, 0.002), 0x1p-9);
  EXPECT_EQ(rounded(DType::f8_e5m2, 1e9), 57344);
  EXPECT_TRUE(std::isnan(rounded(DType::f8_e5m2, std::nan(""))));
}

}  // namespace
}  // namespace shapejit::testing
