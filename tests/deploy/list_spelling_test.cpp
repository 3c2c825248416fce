#include "core/json.hpp"
#include "support/backends.hpp"

namespace shapejit::testing {
namespace {

const std::string kGoodLine = R"({"op": "mask_iou", "N": 1, "M": 1})";

TEST(ListSpelling, WhatIsNotJsonOrUtf8GetsItsLineAndItsCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"op": "rope_index", "split_videos": True})", "True is Python's word; write true"},
      {R"({"op": "rope_index", "split_videos": [true,False]})", "False is Python's word; write false"},
      {R"({"op": "gather_linear", "bias":None})", "None is Python's word; write null"},
      {R"({"op": "mask_iou", "N": NaN})", "JSON has no NaN"},
      {R"({"op": "mask_iou", "N": -Infinity})", "JSON has no Infinity"},
      {R"-({"op": "mask_iou", "N": (1, 2)})-", "Python tuple"},
      {"```jsonl", "Markdown"},
      {R"({"op": 'a " b'})", "single quotes"},
      {"{\u201Cop\u201D: 1}", "typographic quote"},
      {"{\"op\": \"caf\xE9\"}", "not UTF-8 text (it has the byte 0xE9)"},
      {"{\"op\": \x93x\x94}", "not UTF-8 text (it has the byte 0x93)"},
      {"\xFF\xFF", "not UTF-8 text (it has the byte 0xFF)"},
      {std::string("\0\0", 2), "NUL byte"},
      {std::string(19, 'x') + "\u00E9", "expected an object"},
      {"{\"op\": \u00E9}", "not JSON"}};
  for (const auto& [line, cause] : cases) {
    const std::string list = std::string(kGoodLine).append("\r\n\n").append(line);
    const std::string message = error_of(ErrorKind::argument, [&] { ShapeList::parse(list, "li\xFFst"); });
    EXPECT_THAT(message, AllOf(HasSubstr("st, line 3: "), HasSubstr(cause)));
    EXPECT_TRUE(detail::is_utf8(message)) << message;
  }
}

TEST(ListSpelling, CommentsAndStringsMayHoldAnyOfIt) {
  const std::string list =
      "# caf\xE9's True\n" + kGoodLine + R"( {"define": "k", "source": "'a' None é"} // )" + "\xFF";
  EXPECT_EQ(ShapeList::parse(list, "list").size(), 1U);
}

}  // namespace
}  // namespace shapejit::testing
