// Compiles for profilers and debuggers, which read a kernel's source from files.
#include "core/error.hpp"
#include "core/files.hpp"
#include "jit/compilers.hpp"

namespace shapejit::detail {
namespace {

void keep_file(const std::filesystem::path& file, std::string_view contents) {
  try {
    create_private_folders(file.parent_path());
    replace_file(file, contents);
  } catch (const std::system_error& error) {
    fail(ErrorKind::unavailable, "{} cannot be kept: {}; set SHAPEJIT_DEBUG_DIR to a writable folder", file.string(),
         error.what());
  }
}

// Writes `source` to `file`, and returns text that compiles as if it were read from there.
std::string kept_as(const std::filesystem::path& file, std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  keep_file(file, source);
  return text("#line 1 \"{}\"\n{}", file.string(), source);
}

// specialised_source numbers the constants and the template apart, under names that are not files.
std::string without_renumbering(std::string source, const std::string& name) {
  for (const std::string& part : {std::string("<constants>"), name}) {
    const std::string directive = text("#line 1 \"{}\"", part);
    source.replace(source.find(directive), directive.size(), "// " + part);
  }
  return source;
}

}  // namespace

Binary compile_for_debugging(Program program, const std::filesystem::path& root) {
  constexpr std::size_t kKeyLetters = 16;
  const std::filesystem::path folder =
      root / program.arch.name() / text("{}-{}", program.label, program.key.substr(0, kKeyLetters));
  program.source = kept_as(folder / (program.name + ".cu"), without_renumbering(program.source, program.name));
  for (auto& [name, contents] : program.headers) contents = kept_as(folder / "include" / name, contents);
  program.options.emplace_back("--generate-line-info");
  Binary binary = compile_program(program);
  keep_file(folder / (program.name + (program.arch.emulated ? ".so" : ".cubin")), binary.image);
  return binary;
}

}  // namespace shapejit::detail
