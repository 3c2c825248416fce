// Finds the headers that only a preprocessor's reading of a source shows.
#include <algorithm>
#include <deque>
#include <filesystem>

#include "core/files.hpp"
#include "core/text.hpp"
#include "jit/includes.hpp"
#include "jit/macros.hpp"
#include "jit/program.hpp"
#include "jit/templates.hpp"

namespace shapejit::detail {
namespace {

namespace fs = std::filesystem;

// "-DA=1", "-D A", "--define-macro=A=1", or the flag and its value as two options.
std::string macros_in(const std::vector<std::string>& options) {
  std::string defines;
  bool flag_before = false;
  for (std::string_view option : options) {
    option.remove_prefix(std::min(option.find_first_not_of(" \t"), option.size()));
    const std::string_view flag = flag_before ? "" : option.starts_with("-D") ? "-D" : "--define-macro";
    if (!option.starts_with(flag)) continue;
    std::string macro(option.substr(std::min(option.find_first_not_of(" =", flag.size()), option.size())));
    flag_before = macro.empty();
    const auto equals = macro.find('=');
    equals == std::string::npos ? macro.append(" 1") : macro.replace(equals, 1, " ");
    defines += text("#define {}\n", macro);
  }
  return defines;
}

// "name" or <name>; empty if the tokens are neither.
std::string header_in(const SourceTokens& tokens) {
  if (tokens.empty() || !(tokens[0].text.starts_with('"') || tokens[0].text.starts_with('<'))) return "";
  const char close = tokens[0].text.starts_with('<') ? '>' : '"';
  std::string header;
  for (const SourceToken& token : tokens) {
    header.append(token.spaced && !header.empty() ? " " : "").append(token.text);
    if (header.size() > 2 && header.back() == close) return header;
  }
  return "";
}

// The names that exist under `folder` and that `pattern` can stand for.
std::vector<std::string> names_like(const fs::path& folder, const std::string& pattern) {
  const auto wild = pattern.find(kAnyNumber);
  if (wild == std::string::npos) return {pattern};
  const std::size_t start = pattern.rfind('/', wild) + 1, end = std::min(pattern.find('/', wild), pattern.size());
  std::vector<std::string> names;
  for (const std::string& child : list_folder(folder / pattern.substr(0, start)).names) {
    if (child.find(kAnyNumber) == std::string::npos && fits_pattern(pattern.substr(start, end - start), child))
      std::ranges::move(names_like(folder, std::string(pattern).replace(start, end - start, child)),
                        std::back_inserter(names));
  }
  return names;
}

class HiddenSearch {
 public:
  HiddenSearch(const Program& program, const std::map<std::string, std::string>& headers, Includes& found)
      : program_(program), headers_(headers), found_(found), paths_(found.paths.begin(), found.paths.end()) {
    for (const auto& named : found.named) plain_.insert(named.second);
  }

  // A file that is found may define macros that give an earlier line another meaning.
  void run() {
    unread_.emplace_back(macros_in(program_.options) + program_.source, Place());
    while (!unread_.empty()) {
      for (; !unread_.empty(); unread_.pop_front()) read(unread_.front().first, unread_.front().second);
      const std::set<std::string> asking = macros_.asking_for_files();
      for (const auto& [directive, place] : undecided_) {
        if (reads_a_file(directive.name)) {
          follow(directive.operands, place, directive.name.ends_with("_next"));
        } else {
          follow_condition(directive.operands, place, asking);
        }
      }
    }
  }

 private:
  // Where a text's quoted includes are looked for first. The source itself has no such place.
  struct Place {
    std::optional<fs::path> folder{};
    bool in_memory = false;
  };

  void read(std::string_view source, const Place& place) {
    for (Directive& directive : directives_of(source)) {
      const bool reads = reads_a_file(directive.name);
      if (directive.name == "define" || directive.name.starts_with("if") || directive.name.starts_with("elif"))
        found_.directives.push_back(directive);
      if (directive.name == "define") {
        macros_.define(directive.operands);
      } else if (const std::string header = reads ? header_in(directive.operands) : ""; !header.empty()) {
        visit(header, place, directive.name.ends_with("_next"));
      } else if (reads || directive.name == "if" || directive.name == "elif") {
        undecided_.emplace_back(std::move(directive), place);
      }
    }
  }

  void follow(const SourceTokens& operands, const Place& place, bool next) {
    const auto expansions = macros_.expansions(operands);
    if (!expansions) return visit_everything(place);
    std::set<std::string> headers;
    for (const SourceTokens& tokens : *expansions) {
      std::string header = header_in(tokens);
      headers.insert(header);
      std::erase(header, ' ');  // compilers differ in the blanks that they keep
      headers.insert(header);
    }
    for (const std::string& header : headers) {
      if (header.size() > 2) visit(header, place, next);
    }
  }

  void follow_condition(const SourceTokens& condition, const Place& place, const std::set<std::string>& asking) {
    const auto asks = [&](const SourceToken& token) {
      return asks_for_a_file(token.text) || asking.contains(token.text);
    };
    if (std::ranges::none_of(condition, asks)) return;
    const auto expansions = macros_.expansions(condition, &asking);
    if (!expansions) return visit_everything(place);
    for (const SourceTokens& tokens : *expansions) {
      for (auto at = tokens.begin(); tokens.end() - at > 2; ++at) {
        if (!asks_for_a_file(at->text) || at[1].text != "(") continue;
        auto end = at + 2;
        for (int open = 1; end != tokens.end(); ++end) {
          open += end->text == "(" ? 1 : end->text == ")" ? -1 : 0;
          if (open == 0) break;
        }
        follow({at + 2, end}, place, at->text.find("_next") != std::string::npos);
      }
    }
  }

  // NVRTC takes a header from memory before any file, and looks beside such a header from the working directory. The
  // emulator's compiler has those headers in its first include path.
  void visit(const std::string& header, const Place& place, bool next) {
    const std::string name = header.substr(1, header.size() - 2);
    const bool beside = header[0] == '"' && place.folder, emulated = program_.arch.emulated;
    const bool in_memory = visit_memory(name) && !next;
    if (beside && place.in_memory) visit_given((*place.folder / name).lexically_normal());
    if (beside && (emulated ? !place.in_memory : !in_memory))
      visit_disk(place.folder->empty() ? "." : *place.folder, name);
    if (in_memory) return;
    visit_given(fs::path(name).lexically_normal());
    if (name.starts_with('/')) visit_disk("/", name);
    for (const std::string& path : program_.include_paths) visit_disk(path, name);
  }

  void read_later(const std::string& name, std::string_view contents) {
    if (read_from_memory_.insert(name).second)
      unread_.emplace_back(contents, Place{.folder = fs::path(name).parent_path(), .in_memory = true});
  }

  void visit_given(const std::string& pattern) {
    for (const auto& [name, contents] : headers_) {
      if (fits_pattern(pattern, name)) read_later(name, contents);
    }
  }

  bool visit_memory(const std::string& name) {
    visit_given(name);
    if (headers_.contains(name)) return true;
    const auto files = template_files();
    const auto file = std::ranges::find(files, name, &TemplateFile::name);
    if (file == files.end()) return false;
    found_.from_memory.emplace(name, file->text);
    read_later(name, file->text);
    return true;
  }

  // A link that leads to a known file under another name is still a fact that the key needs.
  [[nodiscard]] bool is_in_key(const std::string& name, const fs::path& real) const {
    std::string tail = fs::path(name).lexically_normal().relative_path();
    while (tail.starts_with("../")) tail.erase(0, 3);
    return found_.named.contains({name, real}) || (plain_.contains(real) && real.native().ends_with("/" + tail));
  }

  void visit_disk(const fs::path& folder, const std::string& pattern) {
    for (const std::string& name : names_like(folder, pattern)) {
      const fs::path path = folder / name;
      if (!tried_.emplace(name, path).second) continue;
      std::error_code missing;
      const fs::path real = fs::canonical(path, missing);
      auto contents = missing ? std::nullopt : read_file(real);
      if (!contents) continue;
      if (paths_.insert(path).second) found_.paths.push_back(path);
      if (!is_in_key(name, real)) {
        found_.named.emplace(name, real);
        found_.from_disk.emplace_back(name, *contents);
      }
      if (read_from_disk_.emplace(real, fs::canonical(path.parent_path(), missing)).second)
        unread_.emplace_back(std::move(*contents), Place{.folder = path.parent_path()});
    }
  }

  // For a name that could be anything.
  void visit_everything(const Place& place) {
    for (const auto& [name, contents] : headers_) read_later(name, contents);
    if (place.folder && !place.in_memory) visit_tree(*place.folder, "");
    for (const std::string& path : program_.include_paths) visit_tree(path, "");
  }

  void visit_tree(const fs::path& root, const fs::path& inner) {
    std::error_code missing;
    if (!listed_.insert(fs::canonical(root / inner, missing)).second) return;
    for (const std::string& child : list_folder(root / inner).names) {
      if (fs::is_directory(root / inner / child, missing)) {
        visit_tree(root, inner / child);
      } else {
        visit_disk(root, inner / child);
      }
    }
  }

  const Program& program_;
  const std::map<std::string, std::string>& headers_;
  Includes& found_;
  std::set<std::string> paths_, plain_, read_from_memory_, listed_;
  std::set<std::pair<std::string, std::string>> tried_, read_from_disk_;
  std::deque<std::pair<std::string, Place>> unread_;
  std::vector<std::pair<Directive, Place>> undecided_;  // conditions, and includes of macros
  Macros macros_;
};

}  // namespace

void add_hidden_includes(const Program& program, const std::map<std::string, std::string>& headers, Includes& found) {
  HiddenSearch(program, headers, found).run();
}

}  // namespace shapejit::detail
