#include "store/entry.hpp"

#include "core/hash.hpp"
#include "core/json.hpp"
#include "core/text.hpp"

namespace shapejit::detail {
namespace {

constexpr int kFormatVersion = 1;

std::string first_line(std::string_view rest) { return text("shapejit-kernel {} {}\n", kFormatVersion, digest(rest)); }

// A Json object or array allocates as it is destroyed, which would end a process that is out of memory. So the fields
// are written one by one, and read as events.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the parser is a template over this type
struct EntryFields : IgnoredEvents {
  bool key(std::string& name) {
    last = name;
    return true;
  }
  bool string(std::string& value) {
    words[last] = value;
    return true;
  }
  bool start_array(std::size_t /*size*/) {
    if (last == "parameters") parameters.emplace();
    return true;
  }
  bool number_unsigned(std::uint64_t value) {
    if (last == "parameters" && parameters) parameters->push_back(static_cast<std::uint32_t>(value));
    return true;
  }

  std::string last;
  std::map<std::string, std::string> words;
  std::optional<std::vector<std::uint32_t>> parameters;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

std::filesystem::path EntryName::path() const { return std::filesystem::path(arch) / text("{}-{}.kernel", label, key); }

std::string encode_entry(const std::string& key, const Binary& binary) {
  const auto codes = texts_of(binary.parameters, [](std::uint32_t code) { return std::to_string(code); });
  const std::string rest =
      text(R"({{"key":{},"name":{},"symbol":{},"compiler":{},"parameters":[{}]{}}})", one_line(key),
           one_line(binary.name), one_line(binary.symbol), one_line(binary.compiler), join(codes, ","),
           binary.usage.empty() ? "" : R"(,"usage":)" + one_line(binary.usage)) +
      '\n' + binary.image;
  return first_line(rest) + rest;
}

std::optional<Binary> decode_entry(const std::string& key, std::string_view bytes) {
  const std::string_view rest = bytes.substr(bytes.find('\n') + 1);
  const auto fields_end = rest.find('\n');
  if (fields_end == std::string_view::npos || !bytes.starts_with(first_line(rest))) return std::nullopt;
  EntryFields fields;
  if (!Json::sax_parse(rest.substr(0, fields_end), &fields) || !fields.parameters) return std::nullopt;
  auto& words = fields.words;
  if (words["key"] != key || !words.contains("name") || !words.contains("symbol") || !words.contains("compiler"))
    return std::nullopt;
  return Binary{.name = words["name"],
                .symbol = words["symbol"],
                .compiler = words["compiler"],
                .parameters = *fields.parameters,
                .image = std::string(rest.substr(fields_end + 1)),
                .usage = words["usage"]};
}

}  // namespace shapejit::detail
