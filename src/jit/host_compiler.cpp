// Builds a template as a shared object for the emulator.
#include <algorithm>

#include "core/error.hpp"
#include "core/files.hpp"
#include "jit/compilers.hpp"
#include "jit/emulated/copies.hpp"
#include "jit/emulated/process.hpp"
#include "jit/emulated/rewrite.hpp"
#include "jit/emulated/toolkit_headers.hpp"
#include "jit/templates.hpp"

namespace shapejit::detail {
namespace {

namespace fs = std::filesystem;
using Arguments = std::vector<std::string>;

constexpr std::string_view kEmulatorHeaders = "shapejit/common/emulator/";

Arguments operator+(Arguments some, const Arguments& more) {
  some.insert(some.end(), more.begin(), more.end());
  return some;
}

std::string exports(const Program& program) {
  return text(R"(
#line 1 "<entry>"
extern "C" [[gnu::visibility("default")]] SHAPEJIT_UNCHECKED void shapejit_run_thread(::shapejit::emulator::Thread* shapejit_thread, void* const* shapejit_arguments) {{
  ::shapejit::emulator::self = shapejit_thread;
  if (shapejit_thread == nullptr) return;
  ::shapejit::emulator::start(shapejit_thread);
#ifdef SHAPEJIT_EMULATOR_REWRITES
  ::shapejit::emulator::SharedBinding::bind_all();
#endif
  ::shapejit::emulator::call_with(&{}, shapejit_arguments);
}}
extern "C" [[gnu::visibility("default")]] const unsigned* const shapejit_parameters = *{};
)",
              program.entry, signature_expression(program));
}

Arguments language_flags(const Program& program) {
  // Hidden symbols keep two specialisations from sharing one __shared__ array.
  Arguments flags{"-std=c++20", "-g1", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-w"};
#ifdef __SANITIZE_ADDRESS__
  flags = flags + Arguments{"-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"};
#ifdef __clang__
  flags.emplace_back("-fsanitize-address-use-after-return=never");  // it would map a second stack for every fiber
  flags.emplace_back("-fno-sanitize=pointer-overflow");  // kernels form, and never use, addresses in absent tensors
#endif
#else
  flags.emplace_back("-O1");
#endif
  if (program.built_in) return flags;
  // A variable's size is read from its symbol, which a red zone would enlarge.
#if defined(__SANITIZE_ADDRESS__) && defined(__clang__)
  flags = flags + Arguments{"-mllvm", "-asan-globals=0"};
#elif defined(__SANITIZE_ADDRESS__)
  flags.emplace_back("--param=asan-globals=0");
#endif
  // NVRTC takes what these let pass, and a GPU defines what happens on an overflow, a wide shift or a wide conversion.
  flags =
      flags + Arguments{"-fpermissive",      "-Wno-narrowing",
                        "-Wno-register",     "-fwrapv",
                        "-U_FORTIFY_SOURCE", "-fno-sanitize=signed-integer-overflow,shift,float-cast-overflow,null"};
  // What a GPU would not survive becomes a failure; checks.hpp has the handlers.
  return flags + Arguments{"-fsanitize=alignment,integer-divide-by-zero",
                           "-fsanitize-recover=alignment,integer-divide-by-zero", "-fstack-clash-protection",
                           "-ffunction-sections", "-fdata-sections"};
}

Arguments link_flags([[maybe_unused]] bool with_library) {
  // Shared memory counts only if the entry reaches it, and a template's printf is the emulator's.
  const Arguments flags{"-shared", "-nodefaultlibs", "-Wl,--gc-sections,--sort-section=name,-Bsymbolic"};
#ifdef __SANITIZE_ADDRESS__
  // The host supplies every library's symbols. Reading the sanitizers' would take the linker a third of the time.
  return flags;
#else
  return flags + (with_library ? Arguments{"-lstdc++", "-lgcc_s"} : Arguments{}) +
         Arguments{"-lm", "-lc", "-lgcc", "-Wl,-z,defs"};
#endif
}

class HostBuild {
 public:
  HostBuild(const Program& program, fs::path folder) : program_(program), folder_(std::move(folder)) {
    for (const auto& [name, contents] : program.headers) write_header(name, contents);
    replace_file(folder_ / "kernel.cpp", program.source + exports(program));
  }

  // Most templates need only cuda.hpp, which is several times faster to compile than the whole library. Trying that
  // first also leaves a template free to define for itself what only the library has. A header from outside could
  // declare a part of a function's overloads, so with one there is no such try.
  Binary run() {
    bool with_library = !program_.built_in && includes_outside_headers(program_);
    CompilerOutcome outcome = compile(with_library);
    if (!outcome.ok && !with_library) outcome = compile(true);
    auto image = read_file(folder_ / "kernel.so");
    if (!outcome.ok || !image) {
      const std::string lacking = what_is_lacking(outcome.output);
      fail(ErrorKind::compile, "{} (entry {}) did not compile for the emulator with {}{}:\n{}", program_.name,
           program_.entry, host_compiler(),
           lacking.empty() ? "" : text(". The emulator has no {}, so run this kernel on a GPU", lacking),
           outcome.output);
    }
    return {
        .name = program_.name, .symbol = {}, .compiler = host_compiler(), .parameters = {}, .image = std::move(*image)};
  }

 private:
  void write_header(std::string_view name, std::string_view contents) const {
    const fs::path file = folder_ / "include" / name;
    create_private_folders(file.parent_path());
    replace_file(file, contents);
  }

  // Writes the emulator's headers that start with `prefix`, and returns the flags that read the one named `first`.
  [[nodiscard]] Arguments preload(std::string_view prefix, std::string_view first) const {
    for (const TemplateFile& file : template_files()) {
      if (file.name.starts_with(text("{}{}", kEmulatorHeaders, prefix))) write_header(file.name, file.text);
    }
    return {"-include", folder_ / "include" / text("{}{}{}.hpp", kEmulatorHeaders, prefix, first)};
  }

  [[nodiscard]] bool is_rewritten() const {
    const auto needs_it = [](const auto& header) {
      return !header.first.starts_with("shapejit/") && needs_rewriting(header.second);
    };
    return !program_.built_in && (needs_rewriting(program_.source) || std::ranges::any_of(program_.headers, needs_it));
  }

  // Whether it seems to keep its PTX under __CUDA_ARCH__, with plain code for whatever else runs it.
  [[nodiscard]] bool has_host_branch() const {
    std::string own = program_.source;
    for (const auto& [name, contents] : program_.headers) own += name.starts_with("shapejit/") ? "" : contents;
    return std::ranges::all_of(std::array{"__CUDA_ARCH__", "asm", "#else"},
                               [&](const char* word) { return own.find(word) != std::string::npos; });
  }

  [[nodiscard]] CompilerOutcome compile(bool with_library) const {
    const bool rewritten = with_library || is_rewritten();
    Arguments input{"-I" + (folder_ / "include").string()};
    if (!program_.built_in) input = input + preload("checks", "");
    if (!with_library && has_host_branch()) input.emplace_back("-DSHAPEJIT_EMULATOR_TAKES_HOST_BRANCHES");
    if (rewritten) input = input + preload("rewritten", "") + Arguments{"-DSHAPEJIT_EMULATOR_REWRITES"};
    if (with_library) input = input + preload("library/", "all") + Arguments{"-I" + (folder_ / "toolkit").string()};
    if (with_library && program_.headers.contains("shapejit/standard/c.cuh"))  // it has been adapted
      input = input + Arguments{"-include", folder_ / "include" / text("{}library/implied.hpp", kEmulatorHeaders)};
    for (const std::string& path : program_.include_paths) input.push_back("-I" + path);
    if (with_library) {
      for (const fs::path& path : write_toolkit_headers(program_, folder_ / "toolkit"))
        input.push_back("-I" + path.string());
    }
    std::ranges::copy_if(program_.options, std::back_inserter(input), [](const std::string& option) {
      return option.starts_with("-D") || option.starts_with("-U");
    });
    input.push_back(folder_ / "kernel.cpp");

    Arguments flags = language_flags(program_);
    if (!with_library) flags.emplace_back("-fno-exceptions");  // they would need the C++ library, which is slow to link
    if (rewritten) {
      // Runs the compiler up to a text, and makes an edited one the next step's input.
      std::string made;
      CompilerOutcome outcome{};
      const auto pass = [&](const Arguments& until, const char* file, const auto& edit) {
        outcome = run_host_compiler(flags + input + until + Arguments{"-o", folder_ / file}, folder_);
        made = edit(read_file(folder_ / file).value_or(""));
        replace_file(folder_ / file, made);
        input = {folder_ / file};
      };
      pass({"-E"}, "kernel.ii", rewrite_for_host);
      if (outcome.ok && made.find(kCopyCheck) != std::string::npos)
        pass({"-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes"}, "kernel.ll", with_checked_copies);
      if (!outcome.ok) return outcome;
    }
    return run_host_compiler(flags + input + link_flags(with_library) + Arguments{"-o", folder_ / "kernel.so"},
                             folder_);
  }

  const Program& program_;
  fs::path folder_;
};

template <class Work>
auto in_temporary_folder(Work work) {
  try {
    return work(TemporaryFolder().path());
  } catch (const std::system_error& error) {
    fail(ErrorKind::unavailable, "the emulator needs temporary files, but {}; set TMPDIR to a writable folder",
         error.what());
  }
}

}  // namespace

Binary compile_for_emulator(const Program& program) {
  return in_temporary_folder([&](const fs::path& folder) { return HostBuild(program, folder).run(); });
}

std::string describe_host_compiler() {
  const CompilerOutcome outcome =
      in_temporary_folder([](const fs::path& folder) { return run_host_compiler({"--version"}, folder); });
  if (!outcome.ok)
    fail(ErrorKind::unavailable, "'{} --version' failed; name a C++20 compiler in SHAPEJIT_CXX", host_compiler());
  return outcome.output.substr(0, outcome.output.find('\n'));
}

}  // namespace shapejit::detail
