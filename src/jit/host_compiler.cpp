// Builds a template as a shared object for the emulator.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <regex>
#include <thread>

#include "core/build.hpp"
#include "core/error.hpp"
#include "core/files.hpp"
#include "jit/compilers.hpp"

namespace shapejit::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::minutes kLongestCompile{10};

std::string compiler() { return environment("SHAPEJIT_CXX").value_or(kEmulatorCompiler); }

struct Outcome {
  bool ok;
  std::string output;
};

// No shell sees the words.
Outcome run(std::vector<std::string> words, const fs::path& log) {
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  ::posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int refused = ::posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (refused != 0) {
    fail(ErrorKind::unavailable,
         "the emulator needs a C++20 compiler, but '{}' did not start ({}); install g++, or name one in SHAPEJIT_CXX",
         words[0], system_message(refused));
  }

  // A host that ignores SIGCHLD leaves no status to read; the caller still finds out by the missing output.
  int status = 0;
  const auto deadline = std::chrono::steady_clock::now() + kLongestCompile;
  while (::waitpid(child, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > deadline) ::kill(child, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return {.ok = status == 0, .output = read_file(log).value_or("")};
}

// C++ cannot give an `extern` array an address at run time, so each becomes a pointer.
std::string rewrite_dynamic_shared(const std::string& source) {
  if (source.find("extern") == std::string::npos) return source;
  static const std::regex declaration = [] {
    std::regex made;
    made.imbue(std::locale::classic());
    return made.assign(
        R"(extern\s+__shared__\s+(?:(?:__align__|alignas)\s*\([^;\n]*?\)\s+)?([^;\[\n]+?)\s*\b(\w+)\s*\[\s*\]\s*;)");
  }();
  return std::regex_replace(source, declaration, "$1* const $2 = ::shapejit::emulator::DynamicShared{};");
}

std::string exports(const Program& program) {
  return text(R"(
#line 1 "<entry>"
extern "C" [[gnu::visibility("default")]] void shapejit_run_thread(::shapejit::emulator::Thread* thread, void* const* arguments) {{
  ::shapejit::emulator::self = thread;
  if (thread != nullptr) ::shapejit::emulator::call_with(&{}, arguments);
}}
extern "C" [[gnu::visibility("default")]] const unsigned* const shapejit_parameters = *{};
)",
              program.entry, signature_expression(program));
}

Binary compile_in(const fs::path& folder, const Program& program) {
  for (const auto& [name, contents] : program.headers) {
    const fs::path file = folder / "include" / name;
    create_private_folders(file.parent_path());
    replace_file(file, rewrite_dynamic_shared(contents));
  }
  replace_file(folder / "kernel.cpp", rewrite_dynamic_shared(program.source) + exports(program));

  // Hidden symbols keep two specialisations from sharing one __shared__ array.
  std::vector<std::string> words{compiler(),
                                 "-std=c++20",
                                 "-g1",
                                 "-shared",
                                 "-fPIC",
                                 "-fvisibility=hidden",
                                 "-fno-strict-aliasing",
                                 "-w",
                                 "-I" + (folder / "include").string()};
#ifdef __SANITIZE_ADDRESS__
  // The host supplies every library's symbols. Reading the sanitizers' would take the linker a third of the time.
  words.insert(words.end(), {"-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-nodefaultlibs"});
#ifdef __clang__
  words.emplace_back("-fsanitize-address-use-after-return=never");  // it would map a second stack for every fiber
  words.emplace_back("-fno-sanitize=pointer-overflow");  // kernels form, and never use, addresses in absent tensors
#endif
#else
  words.insert(words.end(), {"-O1", "-Wl,-z,defs"});
#endif
  for (const std::string& path : program.include_paths) words.push_back("-I" + path);
  std::ranges::copy_if(program.options, std::back_inserter(words),
                       [](const std::string& option) { return option.starts_with("-D") || option.starts_with("-U"); });
  words.insert(words.end(), {folder / "kernel.cpp", "-o", folder / "kernel.so"});

  const Outcome outcome = run(std::move(words), folder / "log");
  auto image = read_file(folder / "kernel.so");
  if (!outcome.ok || !image) {
    fail(ErrorKind::compile, "{} (entry {}) did not compile for the emulator with {}:\n{}", program.name, program.entry,
         compiler(), outcome.output);
  }
  return {.name = program.name, .symbol = {}, .compiler = compiler(), .parameters = {}, .image = std::move(*image)};
}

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
  return in_temporary_folder([&](const fs::path& folder) { return compile_in(folder, program); });
}

std::string describe_host_compiler() {
  const Outcome outcome =
      in_temporary_folder([](const fs::path& folder) { return run({compiler(), "--version"}, folder / "log"); });
  if (!outcome.ok)
    fail(ErrorKind::unavailable, "'{} --version' failed; name a C++20 compiler in SHAPEJIT_CXX", compiler());
  return outcome.output.substr(0, outcome.output.find('\n'));
}

}  // namespace shapejit::detail
