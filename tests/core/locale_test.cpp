#include <bit>
#include <clocale>
#include <cstdio>
#include <locale>
#include <random>

#include "core/json.hpp"
#include "core/text.hpp"
#include "store/tuning_file.hpp"
#include "support/backends.hpp"
#include "support/ranks.hpp"
#include "support/small_kernel.hpp"

namespace shapejit::testing {
namespace {

TEST(Locales, AFloatIsSpelledAsPrintfSpellsItInTheCLocale) {
  std::mt19937_64 random(3);
  std::vector<double> values{0.0, -0.0, 1.0, -1.5, 16.0, 0.1F, 5e-324, 1e-310, 2.2250738585072014e-308, 1.7e308};
  while (values.size() < 500) values.push_back(std::bit_cast<double>((random() & ~(1ULL << 52)) >> random() % 4 * 4));
  for (const double value : values) {
    std::array<char, 64> expected{};
    std::snprintf(expected.data(), expected.size(), " x = %a;", value);
    if (!std::isfinite(value)) continue;
    EXPECT_THAT(specialised_source({.entry = "k", .constants = {{"x", value}}}), HasSubstr(expected.data()));
  }
}

std::vector<std::string> texts_in_this_locale() {
  const ShapeList list = ShapeList::parse(R"({"OP": "MASK_IOU", "N": 12345.0, "M": 1, "ARCH": 9.0}
      {"define": "k", "source": ""} {"template": "k", "constants": {"FLOAT x": 1234.5}})",
                                          "list");
  return {list.lines(),
          specialised_source({.entry = "k", .constants = {{"x", 1234.5}, {"N", 1234567}}}),
          detail::format_record({.gpu = "", .op = "", .shape = {}, .winner = "", .microseconds = {{"a", 1234.5}}}),
          detail::shell_word("caf\xE9"),
          detail::system_message(EACCES),
          Engine({.cache_dir = fresh_folder()})
              .build({.source = "__global__ void k() {}", .entry = "k", .name = "I\xE9"}, "sm_90")
              .key};
}

// Turkish has a dotless i, a decimal comma and letters past ASCII. Pashto's decimal point takes two bytes.
TEST(Locales, NoneChangesWhatIsWrittenOrRead) {
  const std::filesystem::path folder = run_folder() / "locales";
  std::filesystem::create_directories(folder);
  const std::array<std::pair<std::string, std::string>, 2> locales{{{"tr_TR", "ISO-8859-9"}, {"ps_AF", "UTF-8"}}};
  for (const auto& [name, encoding] : locales) {
    const std::string command =
        detail::text("localedef -i {} -f {} {}", name, encoding, detail::shell_word(folder / name));
    // NOLINTNEXTLINE(bugprone-command-processor)
    if (!std::filesystem::exists(folder / name / "LC_CTYPE") && std::system(command.c_str()) != 0)
      GTEST_SKIP() << "needs localedef and the locales package";
  }
  const ScopedVariable path("LOCPATH", folder.c_str());
  in_processes(1, [&](int, const AllGather&) {
    const std::vector<std::string> expected = texts_in_this_locale();
    for (const auto& locale : locales) {
      std::locale::global(std::locale(locale.first));
      ASSERT_STRNE(std::localeconv()->decimal_point, ".");
      EXPECT_EQ(texts_in_this_locale(), expected) << locale.first;
      Engine engine({.cache_dir = fresh_folder(), .device = Backend::emulator});
      const KernelSpec spec{.source = "__global__ void k(int* out) { extern __shared__ int I[]; *out = int(2 * x); }",
                            .entry = "k",
                            .constants = {{"x", 1.5}}};
      EXPECT_EQ(stored_by(engine, engine.compile<void(int*)>(spec)), 3);
    }
    std::locale::global(std::locale::classic());
  });
}

}  // namespace
}  // namespace shapejit::testing
