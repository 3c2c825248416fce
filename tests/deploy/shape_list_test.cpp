#include <random>

#include "core/files.hpp"
#include "core/text.hpp"
#include "jit/program.hpp"
#include "plan/planner.hpp"
#include "support/backends.hpp"

namespace shapejit::testing {
namespace {

using detail::text;

constexpr const char* kPlainLine = R"({"op": "gather_linear", "R": 4, "B": 12, "H": 32, "K": 56, "dtype": "bf16"})";

// What a list means, however it is spelled.
std::vector<std::string> meaning_of(std::string_view bytes) {
  const ShapeList list = ShapeList::parse(bytes, "list");
  std::vector<std::string> problems;
  for (const ListedShape& each : list.shapes())
    problems.push_back(each.op + each.arch +
                       find_operator(each.op).planner->problem_from_shape(each.shape, each.ranks));
  return problems;
}

std::string list_error(const std::string& bytes) {
  return error_of(ErrorKind::argument, [&] { ShapeList::parse(bytes, "list"); });
}

std::string as_utf16(const std::string& ascii, bool big_endian, bool marked) {
  std::string wide = !marked ? "" : big_endian ? "\xFE\xFF" : "\xFF\xFE";
  for (const char letter : ascii) wide += big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
  return wide;
}

TEST(ShapeLists, AListStandsForEachOfItsValues) {
  const ShapeList list = ShapeList::parse(
      "\n"
      R"({"op": "gather_linear", "R": 2, "B": [1, 2], "H": 8, "K": 8, "ranks": [1, 2]})",
      "list");
  EXPECT_EQ(list.lines(), R"({"op":"gather_linear","B":1,"H":8,"K":8,"R":2}
{"op":"gather_linear","B":1,"H":8,"K":8,"R":2,"ranks":2}
{"op":"gather_linear","B":2,"H":8,"K":8,"R":2}
{"op":"gather_linear","B":2,"H":8,"K":8,"R":2,"ranks":2}
)");
  EXPECT_EQ(list.shapes()[3].where, "list, line 2");
  EXPECT_EQ(list.joined(list).size(), 4U);
}

TEST(ShapeLists, RandomSpellingsOfOneListMeanTheSame) {
  std::mt19937_64 random(11);
  const auto one_of = [&](const std::vector<std::string>& choices) { return choices[random() % choices.size()]; };
  const auto any_case = [&](std::string word) {
    for (char& letter : word)
      letter = static_cast<char>(random() % 2 == 0 ? std::toupper(letter) : std::tolower(letter));
    return '"' + word + '"';
  };
  for (int attempt = 0; attempt < 300; ++attempt) {
    const std::string end = one_of({"\n", "\r\n", "\r"});
    const auto gap = [&] {
      return one_of({"", " ", "\t", end, end + end, " # a \"note\" {" + end, "// it's [" + end});
    };
    const bool array = random() % 2 == 0;
    std::string plain;
    std::string spelled = gap() + (array ? "[" : "");
    for (auto lines = random() % 3 + 1; lines > 0; --lines) {
      const auto batch = random() % 30 + 1;
      plain += text(R"({{"op":"gather_linear","R":4,"B":{},"H":32,"K":56,"dtype":"bf16","arch":"sm_90"}})", batch);
      std::vector<std::pair<std::string, std::string>> members{
          {"op", any_case("gather_linear")},
          {"R", one_of({"4", "[4]", "4e0"})},
          {"H", "32"},
          {"K", "56"},
          {"B", one_of({text("{}", batch), text("\"{}\"", batch), text("{}.0", batch), text("\" {}.0\"", batch)})},
          {"dtype", any_case(one_of({"bf16", "bfloat16", "torch.bfloat16"}))},
          {"arch", one_of({any_case("sm_90"), "90", "90.0", "9.0", "\"9.0\"", "\"90\""})}};
      if (random() % 2 == 0) members.emplace_back("format", "1");
      std::ranges::shuffle(members, random);
      spelled += gap() + "{";
      for (const auto& member : members)
        spelled += gap() + any_case(member.first) + gap() + ":" + gap() + member.second +
                   (&member != &members.back() || random() % 4 == 0 ? "," : "");
      spelled += gap() + "}" + (array && (lines > 1 || random() % 4 == 0) ? "," : "") + end;
    }
    spelled += (array ? "]" : "") + gap();
    const std::string bytes =
        one_of({spelled, "\xEF\xBB\xBF" + spelled, as_utf16(spelled, random() % 2 == 0, random() % 2 == 0)});
    ASSERT_EQ(meaning_of(bytes), meaning_of(plain)) << spelled;
    ASSERT_EQ(meaning_of(ShapeList::parse(bytes, "list").lines()), meaning_of(plain));
  }
}

TEST(ShapeLists, RandomDamageIsRefusedWithALineOrReadsBackAlike) {
  const std::string whole = std::string(kPlainLine) + R"(
    {"op": "suppress_masks", "N": [3, 200], "masks.strides": "90000,300,1", "out.offset": 4}
    {"op": "rope_index", "B": 2, "S": 99, "padding": -1}
    {"op": "hyena_conv", "D": 8, "L": 64, "ranks": 2}
    {"define": "t", "source": {"hex": "20ff"}, "headers": {"a.h": ""}, "options": ["-DX"]}
    {"template": "t", "entry": "k", "constants": {"N": [1, 2], "float x": "inf", "type T": "f16"}})";
  constexpr std::string_view kLetters = "{}[]\",:#\\\n-.019eE \xff";
  std::mt19937_64 random(12);
  int refused = 0;
  for (int attempt = 0; attempt < 1000; ++attempt) {
    std::string damaged = whole;
    damaged.replace(random() % whole.size(), random() % 3, random() % 3, kLetters[random() % kLetters.size()]);
    try {
      const std::string lines = ShapeList::parse(damaged, "list").lines();
      EXPECT_EQ(ShapeList::parse(lines, "again").lines(), lines) << damaged;
    } catch (const Error& error) {
      ++refused;
      EXPECT_EQ(error.kind(), ErrorKind::argument);
      EXPECT_THAT(error.what(), ::testing::StartsWith("list, line ")) << damaged;
    }
  }
  EXPECT_GT(refused, 300);
  EXPECT_LT(refused, 970);
}

TEST(ShapeLists, AMistakeIsNamedWithItsLineAndTheNearestName) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {R"({"op": "gather_liner"})", "did you mean gather_linear?"},
      {R"({"op": "mask_iou", "N": 1, "M": 1, "dtpye": "f32"})", "no key 'dtpye' (did you mean dtype?)"},
      {R"({"op": "mask_iou", "N": 1, "M": 1, "rank": 1})", "did you mean ranks?"},
      {R"({"op": "mask_iou", "N": 1, "M": 1, "dtype": "bfloat17"})", "did you mean bfloat16?"},
      {R"({"op": "mask_iou", "N": 1, "M": 1, "a.stride": "1"})", "did you mean a.strides?"},
      {R"({"op": "gather_masks", "N": 1, "mask.offset": 4})", "did you mean masks?"},
      {R"({"op": "gather_masks", "N": 1, "masks.strides": [1, 1, 1]})", "as one word"},
      {R"({"op": "rope_index", "B": 1, "S": 1, "convention": "qwen3vl"})", "did you mean qwen3-vl?"},
      {R"({"op": "hyena_conv", "D": 10, "L": 8, "G": 3})", "multiple of G"},
      {R"({"op": "hyena_conv", "D": 10, "L": 8.5})", "whole number"},
      {R"({"op": "hyena_conv", "D": 10, "L": 8, "generic": "only"})", "generic is 'only', but must be true or false"},
      {R"({"op": "hyena_conv", "D": 10, "L": []})", "empty list"},
      {R"({"op": "hyena_conv", "D": 10, "L": 8, "d": 10})", "given twice"},
      {R"({"op": "hyena_conv", "D": 10, "L": 8, "ranks": 65})", "from 1 to 64"},
      {R"({"op": "hyena_conv", "D": 10, "L": 8, "format": 2})", "upgrade shapejit"},
      {R"({"op": "hyena_conv", "D": 10, "L": 8)", "has no '}'"},
      {R"({'op': 'hyena_conv'})", "double quotes"},
      {R"({"opp": "mask_iou"})", "did you mean op?"},
      {R"({"op": "mask_iou", "N": 1, "M": 1, "archs": 90})", "did you mean arch?"},
      {R"({"op": "mask_iou", "N": 1, "M": 1, "heap": 1})", "did you mean heap_bytes?"},
      {R"({"define": "a", "source": "", "options": 5})", "options must be"},
      {R"({"D": 10})", "has no \"op\""},
      {R"({"define": "a", "sorce": ""})", "did you mean source?"},
      {R"({"define": "scale", "source": ""} {"template": "scales"})", "did you mean scale?"},
      {R"({"define": "a", "source": ""} {"template": "a", "constants": {"unsigned N": -1}})", "no unsigned"},
      {"gather_linear R=4", "expected an object"}};
  for (const auto& [line, words] : cases)
    EXPECT_THAT(list_error(text("{0}\r\n# a note\r\n{1}\r\n{0}", kPlainLine, line)),
                AllOf(HasSubstr("list, line 3: "), HasSubstr(words)));
}

TEST(ShapeLists, PastALimitTheRefusalComesBeforeAnyShapeIsChecked) {
  const std::string wrong = R"({"op": "none"})"
                            "\n";
  std::string hundred = "[1";
  for (int i = 2; i <= 100; ++i) hundred += text(",{}", i);
  EXPECT_THAT(
      list_error(wrong + text(R"({{"op": "gather_linear", "R": {0}], "B": {0}], "H": {0}], "K": {0}]}})", hundred)),
      HasSubstr("line 2: with this line the list is over the limit of 100000 shapes"));
  EXPECT_THAT(list_error(wrong + text(R"({{"op": "x", "R": {0}], "B": {0}], "H": [1,2,3,4,5,6,7,8,9,10]}})", hundred)),
              HasSubstr("limit of 100000"));
  EXPECT_THAT(list_error(wrong + "{\"a\":" + std::string(1 << 20, '[')), HasSubstr("deeper than the limit of 8"));
  EXPECT_THAT(list_error(wrong + std::string(ShapeList::kMostBytes, ' ')), HasSubstr("limit of 64 MiB"));
  EXPECT_THAT(error_of(ErrorKind::argument, [] { ShapeList::read("/dev/zero"); }), HasSubstr("limit of 64 MiB"));
  EXPECT_THAT(error_of(ErrorKind::argument, [] { ShapeList::read("/no/such/list"); }), HasSubstr("cannot be read"));
}

TEST(ShapeLists, ATemplateMayComeFromAFileAndThenNeedsItNoMore) {
  const auto folder = fresh_folder();
  for (const char* inner : {"empty", "real"}) std::filesystem::create_directory(folder / inner);
  std::filesystem::create_directory_symlink("real", folder / "link");
  detail::replace_file(
      folder / "k.cu",
      "#include \"empty/../real/h.cuh\"\n#include \"link/h.cuh\"\n__global__ void k(int* out) { *out = N + kMore; }");
  detail::replace_file(folder / "real" / "h.cuh", "#pragma once\nconstexpr int kMore = 1;  // caf\xe9");
  detail::replace_file(folder / "list", R"({"define": "k", "file": "k.cu", "include_paths": ["."]}
                                           {"template": "k", "constants": {"N": ["1", 2.0], "float x": 0.1, "T": "bf16"}})");
  const KernelSpec spec{.source = detail::read_file(folder / "k.cu").value(),
                        .entry = "k",
                        .constants = {{"N", 2}, {"x", 0.1F}, {"T", DType::bf16}},
                        .include_paths = {folder}};
  const std::string key = detail::make_program(spec, {.sm = 90}).key;
  const std::string lines = ShapeList::read(folder / "list").lines();
  std::filesystem::remove_all(folder);
  Engine engine({.cache_dir = fresh_folder()});
  EXPECT_EQ(
      precompile(engine, {.shapes = ShapeList::parse(lines, "list"), .archs = {"sm_90"}, .output = folder}).kernels,
      2U);
  EXPECT_THAT(list_cache(folder), ::testing::Contains(::testing::Field(&CacheEntry::path, HasSubstr(key))));
}

}  // namespace
}  // namespace shapejit::testing
