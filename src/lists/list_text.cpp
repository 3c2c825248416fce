// From the bytes of a shape list to the text of each JSON object in it.
#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/json.hpp"
#include "lists/list_contents.hpp"

namespace shapejit::detail {
namespace {

constexpr std::size_t kMostMembers = 10'000;

void check_bytes(const std::string& name, std::size_t bytes) {
  if (bytes > ShapeList::kMostBytes)
    reject("{} is over the limit of {} MiB for a shape list; split it", name, ShapeList::kMostBytes >> 20);
}

std::string from_utf16(std::string_view bytes, const char* encoding, const std::string& name) {
  iconv_t converter = ::iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1)
    reject("{} is UTF-16, which this system cannot convert; save it as UTF-8", name);
  std::string converted(2 * bytes.size(), '\0');
  char* from = const_cast<char*>(bytes.data());
  char* to = converted.data();
  std::size_t unread = bytes.size();
  std::size_t room = converted.size();
  ::iconv(converter, &from, &unread, &to, &room);
  ::iconv_close(converter);
  converted.resize(converted.size() - room);
  if (unread != 0)
    reject("{}, line {}: this is broken UTF-16; save it as UTF-8", name, std::ranges::count(converted, '\n') + 1);
  return converted;
}

// A list begins with an ASCII letter, so one of its first two bytes tells.
std::string as_utf8(std::string_view bytes, const std::string& name) {
  if (bytes.size() < 2) return std::string(bytes);
  if (bytes.starts_with("\xFF\xFE") || bytes[1] == '\0') return from_utf16(bytes, "UTF-16LE", name);
  if (bytes.starts_with("\xFE\xFF") || bytes[0] == '\0') return from_utf16(bytes, "UTF-16BE", name);
  return std::string(bytes);
}

class Scanner {
 public:
  Scanner(std::string contents, const std::string& name)
      : contents_(std::move(contents)), rest_(contents_), name_(name) {}

  void scan(const std::function<void(const std::string&, std::size_t)>& visit) {
    std::size_t array_line = 0;
    for (skip_blanks(); !rest_.empty(); skip_blanks()) {
      const std::size_t first = line_;
      if (rest_[0] == '{') {
        visit(take_entry(), first);
        continue;
      }
      check_spelling();
      if (rest_[0] != ',' && rest_[0] != (array_line == 0 ? '[' : ']')) {
        refuse(line_, text(R"(expected an object such as {{"op": "gather_linear", "R": 4, ...}}, but found '{}')",
                           rest_.substr(0, std::min<std::size_t>(rest_.find_first_of("\r\n"), 20))));
      }
      if (rest_[0] != ',') array_line = array_line == 0 ? line_ : 0;
      rest_.remove_prefix(1);
    }
    if (array_line != 0) refuse(array_line, "the array that begins here has no ']'");
  }

 private:
  [[noreturn]] void refuse(std::size_t line, const std::string& reason) const {
    reject("{}, line {}: {}", name_, line, reason);
  }

  void check_utf8(std::string_view bytes) const {
    if (std::ranges::all_of(bytes, is_ascii) || is_utf8(bytes)) return;
    const std::string valid = valid_utf8(bytes);
    const auto byte = static_cast<unsigned char>(bytes[std::min(valid.find("\xEF\xBF\xBD"), bytes.size() - 1)]);
    refuse(line_, text("this is not UTF-8 text (it has the byte 0x{:02X}); save the list as UTF-8", byte));
  }

  // Of what comes next, outside any string.
  void check_spelling() const {
    constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kWords{
        {{"True", "true"}, {"False", "false"}, {"None", "null"}}};
    for (const auto& [python, json] : kWords) {
      if (rest_.starts_with(python) && (rest_.size() == python.size() || !is_word_letter(rest_[python.size()])))
        refuse(line_, text("{} is Python's word; write {}, or make the line with json.dumps", python, json));
    }
    for (const std::string_view word : {"NaN", "Infinity"}) {
      if (rest_.starts_with(word))
        refuse(line_,
               text(R"(JSON has no {}; give a number, or for a constant "nan", "inf" or "-inf" in quotes)", word));
    }
    if (rest_[0] == '(') refuse(line_, "this has a Python tuple; write a list in square brackets");
    if (rest_.starts_with("```"))
      refuse(line_, "this is the fence of a Markdown block; remove it, and the closing one");
    if (rest_[0] == '\'')
      refuse(line_,
             "this has single quotes, as Python prints them; use double quotes, or make the line with json.dumps");
    if (rest_[0] == '\0') refuse(line_, "this is not UTF-8 text (it has a NUL byte); save the list as UTF-8");
    if (is_ascii(rest_[0])) return;
    for (const std::string_view quote : {"\u2018", "\u2019", "\u201C", "\u201D", "\u201E"}) {
      if (rest_.starts_with(quote))
        refuse(line_, text(R"(this has the typographic quote {}; use plain double quotes ("))", quote));
    }
    check_utf8(rest_.substr(0, static_cast<std::size_t>(std::ranges::find_if(rest_, is_ascii) - rest_.begin())));
  }

  // Comments too, and byte-order marks, which joined files have in their middle.
  void skip_blanks() {
    while (!rest_.empty()) {
      if (rest_[0] == '#' || rest_.starts_with("//")) {
        rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
      } else if (rest_.starts_with("\xEF\xBB\xBF") || rest_.starts_with("\xC2\xA0")) {
        rest_.remove_prefix(rest_[0] == '\xEF' ? 3 : 2);
      } else if (rest_[0] == ' ' || rest_[0] == '\t' || rest_[0] == '\r' || rest_[0] == '\n') {
        if (rest_[0] == '\n' || (rest_[0] == '\r' && !rest_.starts_with("\r\n"))) ++line_;
        rest_.remove_prefix(1);
      } else {
        return;
      }
    }
  }

  [[nodiscard]] std::size_t string_length() const {
    std::size_t at = 1;
    while (at < rest_.size() && rest_[at] != '"' && rest_[at] != '\n') at += rest_[at] == '\\' ? 2U : 1U;
    if (at >= rest_.size() || rest_[at] != '"') refuse(line_, "a string has no closing quote");
    return at + 1;
  }

  std::string take_entry() {
    const std::size_t first = line_;
    std::string entry;
    int depth = 0;
    std::size_t members = 0, values = 0;
    for (;;) {
      if (rest_.empty()) refuse(first, "the object that begins here has no '}'");
      const char letter = rest_[0];
      const bool closes = letter == '}' || letter == ']';
      if (letter == '{' && entry.ends_with('\n') && entry[entry.find_last_not_of(" \n")] != ':')
        refuse(first, "the object that begins here has no '}'");
      depth += letter == '{' || letter == '[' ? 1 : closes ? -1 : 0;
      if (depth > ShapeList::kMostNesting)
        refuse(line_, text("this nests deeper than the limit of {}", ShapeList::kMostNesting));
      if (letter == ':' && ++members > kMostMembers)
        refuse(first, text("this has more keys than the limit of {}", kMostMembers));
      if (letter == ',' && ++values > ShapeList::kMostShapes + kMostMembers)
        refuse(first, text("this is over the limit of {} shapes", ShapeList::kMostShapes));

      // Bytes after the first of a letter, or of a word, have been judged with it.
      if (entry.empty() || (is_ascii(letter) ? !is_word_letter(entry.back()) : is_ascii(entry.back())))
        check_spelling();
      const std::size_t length = letter == '"' ? string_length() : 1;
      if (letter == '"') check_utf8(rest_.substr(0, length));
      entry += rest_.substr(0, length);
      rest_.remove_prefix(length);
      if (depth == 0) return entry;
      const auto [line, left] = std::pair(line_, rest_.size());
      skip_blanks();
      if (letter == ',' && (rest_.starts_with('}') || rest_.starts_with(']'))) entry.pop_back();
      if (left != rest_.size()) entry += ' ';
      entry.append(line_ - line, '\n');
    }
  }

  std::string contents_;
  std::string_view rest_;
  const std::string& name_;
  std::size_t line_ = 1;
};

}  // namespace

std::string read_list_bytes(const std::string& path) {
  const Descriptor file(path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (file && ::fstat(file.get(), &status) == 0) check_bytes(path, static_cast<std::size_t>(status.st_size));
  std::string bytes;
  std::array<char, 1 << 16> block{};
  for (;;) {
    const ssize_t got = file ? ::read(file.get(), block.data(), block.size()) : -1;
    if (got == 0) return bytes;
    if (const int error = errno; got < 0 && (error != EINTR || !file)) {
      if (const std::string cause = why_unreadable(path, error); !cause.empty() && !ownership_of(path))
        reject("the shape list {} cannot be read: {}", path, cause);
      reject("the shape list {} cannot be read: {}", path, system_message(error));
    }
    bytes.append(block.data(), static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
    check_bytes(path, bytes.size());
  }
}

void for_each_entry(std::string_view bytes, const std::string& name,
                    const std::function<void(const std::string&, std::size_t)>& visit) {
  check_bytes(name, bytes.size());
  Scanner(as_utf8(bytes, name), name).scan(visit);
}

}  // namespace shapejit::detail
