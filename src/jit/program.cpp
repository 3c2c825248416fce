#include "jit/program.hpp"

#include <algorithm>
#include <filesystem>

#include "core/error.hpp"
#include "core/hash.hpp"
#include "jit/constant_macros.hpp"
#include "jit/includes.hpp"
#include "jit/specialise.hpp"
#include "jit/templates.hpp"

namespace shapejit::detail {
namespace {

// Raise this when the way that a Program is compiled changes what its binary does.
constexpr int kKeyVersion = 1;

void check_entry(const std::string& name, const std::string& entry) {
  constexpr std::string_view kPunctuation = "_:<>, *&()+-/.";
  const auto allowed = [&](char c) { return is_word_letter(c) || kPunctuation.find(c) != std::string_view::npos; };
  if (entry.empty() || !std::ranges::all_of(entry, allowed)) {
    reject("{}: the entry is '{}', but must name a __global__ function, as 'scale' or 'ns::scale<float, 4>' do", name,
           entry);
  }
}

void check_header_name(const std::string& name, const std::string& header) {
  const std::filesystem::path path(header);
  const bool climbs = std::ranges::any_of(path, [](const auto& part) { return part == ".."; });
  if (!path.has_filename() || path.is_absolute() || climbs || header.find_first_of("\"\n\\") != std::string::npos) {
    reject("{}: the header name '{}' must be a relative path without '..', quotes or line breaks", name, header);
  }
}

// Options that would read files or pick a target behind the key's back are taken over or refused.
void add_option(Program& program, const std::string& given) {
  const std::string option = given.substr(std::min(given.find_first_not_of(" \t"), given.size()));
  for (const std::string_view prefix : {"-I", "--include-path"}) {
    const auto path = option.find_first_not_of(" =", prefix.size());
    if (option.starts_with(prefix) && path != std::string::npos && (prefix == "-I" || path > prefix.size())) {
      program.include_paths.push_back(option.substr(path));
      return;
    }
  }
  for (const std::string_view prefix :
       {"-I", "--include-path", "-include", "--pre-include", "-arch", "--gpu-architecture"}) {
    if (option.starts_with(prefix)) {
      reject("{}: the option '{}' is not allowed; use include_paths, an #include or arch_specific", program.name,
             option);
    }
  }
  program.options.push_back(given);
}

// Macros from the options, as text that find_includes can read.
std::string option_macros(const std::vector<std::string>& options) {
  return join(texts_of(options, [](const std::string& option) { return text("#define {}\n", option); }), "");
}

Includes includes_of(const Program& program, const std::map<std::string, std::string>& headers) {
  Includes found = find_includes(option_macros(program.options) + program.source, headers, program.include_paths);
  if (!program.built_in) add_hidden_includes(program, headers, found);
  return found;
}

std::string digest_of_files(const Includes& includes) {
  std::string all;
  for (const auto& [name, contents] : includes.from_disk) all += digest(name) + digest(contents);
  return digest(all);
}

std::string make_label(const KernelSpec& spec, const std::string& name) {
  constexpr std::size_t kLongest = 120;
  std::string label = name;
  for (const Constant& constant : spec.constants) {
    const std::string part = text("-{}={}", constant.name, describe(constant.value));
    if (label.size() + part.size() > kLongest) break;
    label += part;
  }
  return label;
}

std::string hash_contents(const Program& program, const Includes& includes) {
  std::string all;
  const auto add = [&all](std::string_view kind, std::string_view field) {
    all += text("{} {} {}", kind, field.size(), field);
  };
  add("version", std::to_string(kKeyVersion));
  add("source", program.source);
  add("entry", program.entry);
  for (const auto& [name, contents] : program.headers) {
    add("header", name);
    add("text", contents);
  }
  for (const auto& [name, contents] : includes.from_disk) {
    add("file", name);
    add("text", contents);
  }
  for (const std::string& option : program.options) add("option", option);
  return digest(all);
}

bool is_built_in(const KernelSpec& spec) {
  return std::ranges::any_of(template_files(), [&](const TemplateFile& file) { return file.text == spec.source; });
}

std::string whole_source(const KernelSpec& spec, const Program& program) {
  const bool emulated = program.arch.emulated;
  std::string source = emulated ? "#include \"shapejit/common/emulator/cuda.hpp\"\n" : "";
  source += with_constants(spec, program.macros);
  if (program.built_in && !emulated) return source;
  return source +
         text("#include \"shapejit/common/signature{}.cuh\"\n", !emulated && is_before_cpp17(spec.options) ? "11" : "");
}

Program program_from(const KernelSpec& spec, Arch arch) {
  Program program;
  program.name = safe_name(spec);
  check_entry(program.name, spec.entry);
  for (const auto& header : spec.headers) check_header_name(program.name, header.first);
  if (spec.source.find('\0') != std::string::npos)
    reject("{}: the source holds a NUL byte; it must be UTF-8 text", program.name);

  program.arch = arch;
  program.arch.specific = !arch.emulated && (arch.specific || spec.arch_specific);
  program.built_in = is_built_in(spec);
  program.entry = spec.entry;
  program.include_paths = spec.include_paths;
  for (const std::string& option : spec.options) add_option(program, option);

  program.label = make_label(spec, program.name);
#ifdef __SANITIZE_ADDRESS__
  if (arch.emulated)
    program.options.emplace_back("-DSHAPEJIT_SANITIZED");  // such kernels load only into a sanitized host
#endif

  program.source = whole_source(spec, program);
  Includes includes = includes_of(program, spec.headers);
  if (!program.built_in) program.macros = constant_macros(spec, includes.directives);
  if (!program.macros.empty()) {
    program.source = whole_source(spec, program);
    includes = includes_of(program, spec.headers);
  }
  program.headers = std::move(includes.from_memory);
  program.headers.insert(spec.headers.begin(), spec.headers.end());
  program.files = std::move(includes.paths);
  program.files_digest = digest_of_files(includes);
  program.contents = hash_contents(program, includes);
  program.key = key_for(program, program.arch);
  return program;
}

}  // namespace

std::string signature_expression(const Program& program) {
  return text("::shapejit::signature::Of<decltype(&{})>::address", program.entry);
}

Program make_program(const KernelSpec& spec, Arch arch) {
  return within_memory(spec.entry, [&] { return program_from(spec, arch); });
}

void check_files_unchanged(const Program& program) {
  if (program.files.empty() && program.include_paths.empty()) return;
  if (digest_of_files(includes_of(program, program.headers)) == program.files_digest) return;
  fail(ErrorKind::compile, "{}: its headers on disk changed before its compile had ended; compile it again",
       program.name);
}

std::string key_for(const Program& program, Arch arch) { return digest(arch.name() + " " + program.contents); }

std::string release_fingerprint() {
  std::string all = std::to_string(kKeyVersion);
  for (const TemplateFile& file : template_files()) all += digest(file.text);
  return text("{}+{}", SHAPEJIT_VERSION, digest(all).substr(0, 16));
}

}  // namespace shapejit::detail

std::string shapejit::specialised_source(const KernelSpec& spec) {
  using namespace detail;
  return with_constants(spec, is_built_in(spec) ? decltype(Program::macros)() : make_program(spec, {.sm = 90}).macros);
}
