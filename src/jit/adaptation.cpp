#include "jit/adaptation.hpp"

#include <algorithm>
#include <deque>

#include "core/files.hpp"
#include "core/text.hpp"
#include "jit/directives.hpp"
#include "jit/header_libraries.hpp"
#include "jit/stand_ins.hpp"
#include "jit/templates.hpp"

namespace shapejit::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOurFolder = "shapejit/", kTypesHeader = "shapejit/common/types.cuh";

// The name of a plainly written #include, without its quotes or brackets; else empty.
std::string included_by(const SourceLine& line) {
  if (line.directive() != "include" || line.size() < 3 || line[2].size() < 3 || is_identifier(line[2])) return "";
  return std::string(line[2].substr(1, line[2].size() - 2));
}

// Code for nvcc converts 16-bit numbers implicitly, NVIDIA's too, and computes with them. The text of types.cuh is in
// the keys of released bundles, so that is added here.
std::string with_arithmetic(std::string types) {
  constexpr std::string_view kWord = "explicit ";
  for (auto at = types.find(kWord); at != std::string::npos; at = types.find(kWord, at)) types.erase(at, kWord.size());
  constexpr std::string_view kMember = "unsigned short bits;";
  for (const char* type : {"bf16", "f16"}) {
    const auto at = types.find(kMember, types.find(text("struct {} {{", type)));
    if (at == std::string::npos) continue;
    types.insert(
        at, text("template <class Other, class = decltype(float(*static_cast<Other*>(nullptr))), class = int Other::*> "
                 "__device__ {0}(const Other& other) : {0}(float(other)) {{}} ",
                 type));
  }
  return types + "#include \"shapejit/standard/arithmetic.cuh\"\n";
}

class Adapter {
 public:
  explicit Adapter(const Program& program) : given_(program), made_(program), libraries_(header_libraries(program)) {}

  Adaptation run(Keep keep) {
    files_.push_back({.name = "", .folder = std::nullopt, .text = logical_lines(given_.source)});
    std::vector<std::string*> texts;
    for (std::size_t i = 0; i < files_.size(); ++i) {
      texts.push_back(&files_[i].text);
      for (const SourceLine& line : lines_of(files_[i].text)) find_own_header(line, files_[i]);
    }
    DeviceCode code = keep_device_code(texts, given_.entry, keep);
    uses_std_ = code.words.contains("std") || code.words.contains("thrust");
    for (const OwnFile& file : files_) (file.name.empty() ? made_.source : made_.headers[file.name]) = redirected(file);
    add_what_nvcc_has();
    return {.program = std::move(made_), .left_out = std::move(code.left_out)};
  }

 private:
  struct OwnFile {
    std::string name;                // as a header in memory; empty for the source
    std::optional<fs::path> folder;  // where it is on disk
    std::string text;
  };

  [[nodiscard]] bool is_given(const std::string& name) const {
    return given_.headers.contains(name) && !name.starts_with(kOurFolder);
  }

  // Empty unless the compiler would take it from an include path, or from beside `from`.
  [[nodiscard]] fs::path on_disk(const std::string& name, bool quoted, const OwnFile& from) const {
    if (name.empty() || given_.headers.contains(name)) return {};
    std::vector<fs::path> folders(given_.include_paths.begin(), given_.include_paths.end());
    if (quoted && from.folder) folders.insert(folders.begin(), *from.folder);
    if (name.starts_with('/')) folders = {"/"};
    for (const fs::path& folder : folders) {
      std::error_code missing;
      if (fs::is_regular_file(folder / name, missing)) return folder / name;
    }
    return {};
  }

  // Adds it to the files if it is new. Returns its name in memory, or nothing if the line includes no own header.
  std::string find_own_header(const SourceLine& line, const OwnFile& from) {
    std::string name = included_by(line);
    const auto is_new = [this](const std::string& own) { return std::ranges::count(files_, own, &OwnFile::name) == 0; };
    if (name.empty()) return "";
    if (is_given(name)) {
      if (is_new(name)) files_.push_back({name, std::nullopt, logical_lines(given_.headers.at(name))});
      return name;
    }
    const fs::path path = on_disk(name, line[2][0] == '"', from);
    std::error_code missing;
    const fs::path real = fs::canonical(path, missing);
    if (missing || is_in_any(real, libraries_)) return "";
    std::string own = "shapejit-own" + real.string();
    if (is_new(own)) {
      files_.push_back({own, path.parent_path(),
                        text("#line 1 \"{}\"\n{}\n", path.string(), logical_lines(read_file(real).value_or("")))});
    }
    return own;
  }

  // What the line should include instead, in quotes.
  std::string redirection(const SourceLine& line, const OwnFile& from) {
    if (const std::string own = find_own_header(line, from); !own.empty()) return text("\"{}\"", own);
    const std::string name = included_by(line);
    const fs::path path = on_disk(name, line[2][0] == '"', from);
    // Of a framework that is on the include paths, only the headers for device code can compile.
    auto stand_in = host_stand_in(name, given_.arch.emulated);
    if (!path.empty() && (!stand_in || (name.ends_with(".cuh") && name != "cub/cub.cuh")))
      return text("\"{}\"", fs::absolute(path).string());
    uses_std_ = uses_std_ || name.starts_with("cub/");  // CUDA 12's CUB needs std, and cannot bring it in midway
    // libcu++ takes most of a second, and many files include <algorithm> for the host alone.
    if (!uses_std_ && standard_.contains(name)) stand_in = "";
    if (!stand_in && given_.macros.empty()) return std::string(line[2]);

    // A constant such as N must not reach headers that have their own use for the word.
    const std::string between = text("shapejit-between/{}", made_.headers.size());
    std::string& contents = made_.headers[between];
    contents = stand_in.value_or(text("#include {}\n", line[2]));
    for (const auto& [macro, value] : given_.macros)
      contents = text(
          "#ifdef {0}\n#undef {0}\n#define SHAPEJIT_HIDDEN_{0}\n#endif\n{1}"
          "#ifdef SHAPEJIT_HIDDEN_{0}\n#undef SHAPEJIT_HIDDEN_{0}\n#define {0} {2}\n#endif\n",
          macro, contents, value);
    return text("\"{}\"", between);
  }

  std::string redirected(const OwnFile& file) {
    std::string result;
    std::size_t copied = 0;
    const auto replace = [&](std::string_view token, std::string_view by) {
      const auto start = static_cast<std::size_t>(token.data() - file.text.data());
      result.append(file.text, copied, start - copied).append(by);
      copied = start + token.size();
    };
    for (const SourceLine& line : lines_of(file.text)) {
      if (!included_by(line).empty()) replace(line[2], redirection(line, file));
      // With all of libcu++ in sight, a call of sqrt would be ambiguous.
      for (std::size_t i = 3; !given_.arch.emulated && i < line.size(); ++i) {
        if (line[i - 3] == "using" && line[i - 2] == "namespace" && line[i - 1] == "std" && line[i] == ";")
          replace(line[i - 1], "::shapejit_std");
      }
    }
    return result.append(file.text, copied);
  }

  void add_what_nvcc_has() {
    for (const TemplateFile& file : template_files()) {
      if (file.name.starts_with("shapejit/standard/") || file.name == kTypesHeader ||
          file.name.ends_with("common/abi.cuh"))
        made_.headers.emplace(file.name, file.text);
    }
    std::string& types = made_.headers[std::string(kTypesHeader)];
    types = with_arithmetic(std::move(types));
    if (given_.arch.emulated) return;
    for (const auto& [name, contents] : standard_) {
      if (on_disk(name, false, files_.front()).empty()) made_.headers.emplace(name, contents);
    }
    made_.source.insert(0, text("#include \"shapejit/standard/{}.cuh\"\n", uses_std_ ? "library" : "c"));
    // For constexpr functions and tables, which nvcc lets device code use.
    const auto has_it = [](const std::string& option) {
      return option.ends_with("-default-device") || option.ends_with("--device-as-default-execution-space");
    };
    if (std::ranges::none_of(made_.options, has_it)) made_.options.emplace_back("-default-device");
  }

  const Program& given_;
  Program made_;
  std::vector<fs::path> libraries_;
  std::map<std::string, std::string> standard_ = standard_stand_ins();
  std::deque<OwnFile> files_;
  bool uses_std_ = false;
};

}  // namespace

Adaptation adapt(const Program& program, Keep keep) { return Adapter(program).run(keep); }

}  // namespace shapejit::detail
